# SPDX-License-Identifier: GPL-2.0
"""A job of Debian's Open MPI, with a rank on each host and TCP between them."""

import re

from programs import MAIN_PAIRINGS, pairings, server_and_client

LARGEST = 1 << 18
ROUNDS = 2
# It stands in for ssh. Ranks with one host name would be taken for neighbours in one machine.
REMOTE_SHELL = """#!/bin/sh
address=$1
shift
exec ip netns exec "h${address##*.}" unshare --uts sh -c "hostname $address; $*"
"""
SETTINGS = {
    "plm_rsh_agent": "/run/remote-shell", "pml": "ob1", "btl": "tcp,self", "osc": "pt2pt",
    "btl_tcp_if_include": "ib0", "oob_tcp_if_include": "ib0",
    # A rank that spins takes the time that the other one needs.
    "mpi_yield_when_idle": 1,
}


def mpirun(first, second, program):
    guest = first.guest
    guest.write(SETTINGS["plm_rsh_agent"], REMOTE_SHELL)
    guest.run(["chmod", "+x", SETTINGS["plm_rsh_agent"]])
    settings = " ".join(f"--mca {name} {value}" for name, value in SETTINGS.items())
    # Its daemons leave the process group. They and their files end with these namespaces.
    return first.run(["unshare", "--uts", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", f"""
        hostname {first.ipv4}
        mount -t tmpfs tmpfs /dev/shm
        TMPDIR=/dev/shm mpirun.openmpi --allow-run-as-root --bind-to none {settings} \
            --host {first.ipv4},{second.ipv4} {program}
        """], timeout=300)


def ib0_rx_bytes(host):
    return int(host.get("statistics/rx_bytes"))


@pairings(always=MAIN_PAIRINGS)
def test_netpipe_finds_its_messages_intact(shared, pairing):
    # It is mpirun that listens, and the other host's daemon that calls.
    *hosts, _ = server_and_client(shared, pairing)
    before = [(host.counters(), ib0_rx_bytes(host)) for host in hosts]
    result = mpirun(*hosts, f"NPopenmpi -i -n {ROUNDS} -u {LARGEST} -o /dev/null")
    passed = re.findall(r"(\d+) bytes +\d+ times --> +Integrity check passed", result.stderr)
    sizes = list(map(int, passed))
    assert max(sizes) > LARGEST // 2 and "failed" not in result.stderr, result

    transport = "rc" if pairing[2] == "connected" else "ud"
    for host, (adapter, interface) in zip(hosts, before):
        grown = adapter.delta()
        assert grown[f"{transport}_rx_tcp"] >= ROUNDS * len(sizes)
        assert grown[f"{transport}_rx_bytes"] >= ROUNDS * sum(sizes)
        # The adapter would count messages sent through verbs too, but the interface would not.
        assert ib0_rx_bytes(host) - interface >= ROUNDS * sum(sizes)
        assert grown["rdma_write_bytes"] == grown["rdma_read_bytes"] == 0
