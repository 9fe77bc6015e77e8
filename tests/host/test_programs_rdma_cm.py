# SPDX-License-Identifier: GPL-2.0
"""Debian's rping and ib_write_bw find their peer by the address of a parent, a child or a bond."""

import pytest

from programs import (EVERY_PAIRING, MAIN_PAIRINGS, bonds, children, pairings, parents,
                      server_and_client)
from tests.bed.vm import wait_for

PORT = 7174
ROUNDS = 10
SIZE = 60000


def listening(host):
    """Neither program says so once it is true."""
    ids = host.run("rdma resource show cm_id").stdout.splitlines()
    return any("state LISTEN" in line and f":{PORT} " in line for line in ids)


def run_both(server, client, serve, call):
    """Returns how the counters of their adapters have grown."""
    before = server.counters(), client.counters()
    listener = server.start(serve)
    wait_for(lambda: listening(server) or not listener.running, "the server to listen")
    assert listener.running, listener.wait(check=False)
    client.run(call)
    listener.wait()
    return [counters.delta() for counters in before]


def rping(server, client, address):
    """The server reads a pattern and writes it back. With -V, the client compares the two."""
    command = f"rping -V -C {ROUNDS} -S {SIZE} -a {address} -p {PORT}"
    _, at_client = run_both(server, client, f"{command} -s", f"{command} -c")
    assert at_client["rdma_read_bytes"] == at_client["rdma_write_bytes"] == ROUNDS * SIZE


def ib_write_bw(server, client, address):
    """It cannot check its data, so this counts the bytes that reach the server's memory."""
    # Without -F, it fails when it cannot measure the emulated processor's frequency.
    command = f"ib_write_bw -R -F -n {ROUNDS} -s {SIZE} -p {PORT}"
    at_server, _ = run_both(server, client, f"{command} -d {server.adapter.name}",
                            f"{command} -d {client.adapter.name} {address}")
    assert at_server["rdma_write_bytes"] == ROUNDS * SIZE


each_program = pytest.mark.parametrize("program", [rping, ib_write_bw])


@each_program
@pairings(always=EVERY_PAIRING)
def test_program_runs_over_a_parent(shared, pairing, program):
    program(*server_and_client(shared, pairing, parents))


@each_program
@pairings(always=MAIN_PAIRINGS)
def test_program_runs_over_a_child(shared, pairing, program):
    program(*server_and_client(shared, pairing, children))


@each_program
@pairings(always=MAIN_PAIRINGS)
def test_program_runs_over_a_bond(shared, pairing, program):
    program(*server_and_client(shared, pairing, bonds))
