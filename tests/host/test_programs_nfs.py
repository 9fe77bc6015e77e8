# SPDX-License-Identifier: GPL-2.0
"""The kernel's NFS server and client over RDMA, set up by Debian's programs."""

import hashlib
import os
import re
from contextlib import ExitStack, contextmanager

from programs import MAIN_PAIRINGS, hide_other_driver, pairings, parents

SIZE = 1 << 20
TOP = "/run/nfs-test"
EXPORT, MOUNT, PIPES = f"{TOP}/export", f"{TOP}/mount", f"{TOP}/pipes"
OTHER_MODE = {"datagram": "connected", "connected": "datagram"}


@contextmanager
def mounted(host, options, source, directory):
    host.run(f"mkdir -p {directory}; mount {options} {source} {directory}")
    try:
        yield
    finally:
        # After a failure, there may be requests that will never be answered.
        host.run(["umount", "--force", directory])


@contextmanager
def serving(server, client):
    for module in "nfsd", "nfsv4", "rpcrdma":
        server.guest.modprobe(module)
    with ExitStack() as undo:
        undo.enter_context(mounted(server, "-t tmpfs", "tmpfs", TOP))
        undo.enter_context(mounted(server, "-t tmpfs", "tmpfs", EXPORT))
        undo.enter_context(mounted(server, "-t rpc_pipefs", "sunrpc", PIPES))
        undo.enter_context(mounted(server, "-t nfsd", "nfsd", "/proc/fs/nfsd"))
        # It tells nfsd that no client has state to reclaim, which saves the grace period.
        undo.callback(server.start(f"nfsdcld -F -p {PIPES} -s {TOP}/clients").kill)
        server.run(f"exportfs -i -o rw,fsid=0,no_root_squash,insecure {client.ipv4}:{EXPORT}")
        undo.callback(server.run, "exportfs -ua")
        undo.callback(server.start("rpc.mountd -F -N 2 -N 3").kill)
        undo.callback(server.run, "rpc.nfsd 0")
        server.run("rpc.nfsd -N 3 --rdma=20049 --grace-time 10 2")
        yield


def nfs_mount(server, client):
    return mounted(client, "-t nfs -o rdma,vers=4.2", f"{server.ipv4}:/", MOUNT)


def assert_files_cross_by_rdma(server, client):
    """One new file in each direction. Direct I/O passes the client's cache by."""
    up, down = os.urandom(SIZE), os.urandom(SIZE)
    name = down[:8].hex()
    client.write(f"{TOP}/source", up)
    server.write(f"{EXPORT}/{name}.down", down)
    before = client.counters()
    client.run(f"dd if={TOP}/source of={MOUNT}/{name}.up bs={SIZE} oflag=direct")
    client.run(f"dd if={MOUNT}/{name}.down of={TOP}/copy bs={SIZE} iflag=direct")
    hashes = server.run(f"sha256sum {EXPORT}/{name}.up {TOP}/copy").stdout.split()[::2]
    assert hashes == [hashlib.sha256(data).hexdigest() for data in (up, down)]
    # It is the server that reads and writes the client's memory.
    assert before.delta()["rdma_read_bytes"] >= SIZE
    assert before.delta()["rdma_write_bytes"] >= SIZE


@contextmanager
def kept_busy(client):
    """A program writes a file and compares what it reads back, over and over, with no error."""
    client.write(f"{TOP}/pattern", os.urandom(SIZE // 4))
    worker = client.start(["sh", "-ec", f"""
        until [ -e {TOP}/stop ]; do
            round=$((round + 1))
            echo $round | dd of={TOP}/pattern conv=notrunc status=none
            dd if={TOP}/pattern of={MOUNT}/busy bs={SIZE} oflag=direct status=none
            dd if={MOUNT}/busy bs={SIZE} iflag=direct status=none | cmp - {TOP}/pattern
            echo compared
        done"""])
    try:
        worker.wait_output("compared")
        yield
        client.write(f"{TOP}/stop", "")
        worker.wait()
    finally:
        worker.kill()


def connections_made(client):
    statistics = client.run("cat /proc/self/mountstats").stdout
    return int(re.search(r"xprt:\s+rdma \d+ \d+ (\d+)", statistics)[1])


def drop_connection(server, client):
    """The client starts again from the address whenever that is set."""
    path, = client.glob("/sys/kernel/sunrpc/xprt-switches/*/xprt-*-rdma/dstaddr")
    client.write(path, server.ipv4)


@contextmanager
def driver_unloaded(fabric, hosts, mode):
    fabric.guest.rmmod(fabric.module)
    try:
        yield
    finally:
        fabric.guest.load("driver")
    ours = [host for host in hosts if host.driver == "ours"]
    for host in ours:
        host.attach(mode)
    for host in hosts:
        hide_other_driver(host)
    fabric.bring_up(*ours)


@pairings(always=MAIN_PAIRINGS)
def test_mount_outlasts_a_change_of_mode_and_a_reload(fabric, pairing):
    *drivers, mode = pairing
    # Reloaded on its own, ours would take the link kind, and keep the in-tree driver out.
    fabric.use("both")
    server, client = hosts = [host for host, _ in parents(fabric, drivers, mode)]
    with serving(server, client):
        with nfs_mount(server, client), kept_busy(client):
            assert_files_cross_by_rdma(server, client)
            connections = connections_made(client)

            for host in hosts:
                host.set_mode(OTHER_MODE[mode])
            assert_files_cross_by_rdma(server, client)
            assert connections_made(client) == connections

            with driver_unloaded(fabric, hosts, OTHER_MODE[mode]):
                # nfsd closes its connections when their address goes. A client keeps its own.
                if server.driver == "intree":
                    assert_files_cross_by_rdma(server, client)
                    drop_connection(server, client)
            assert_files_cross_by_rdma(server, client)
            assert connections_made(client) > connections
        with nfs_mount(server, client):
            assert_files_cross_by_rdma(server, client)
