# SPDX-License-Identifier: GPL-2.0
"""Debian's dtest, with DAPL's providers that connect through TCP and through rdma_cm."""

import signal

import pytest

from daemons import output_on_failure
from programs import MAIN_PAIRINGS, pairings, server_and_client
from tests.bed.vm import wait_for

ROUNDS = 8
SIZE = 1 << 16
# Each one's library, its adapter, and its TCP connections beside the one that dtest makes itself.
PROVIDERS = {
    "scm": ("libdaploscm.so.2", "{adapter} 1", 1),
    "cma": ("libdaplofa.so.2", "ib0 0", 0),
}


def start_dtest(host, provider, options):
    # The client opens the provider that the server names, so each has its own file with that name.
    library, device, _ = PROVIDERS[provider]
    device = device.format(adapter=host.adapter.name)
    path = f"/run/dat-{host.name}.conf"
    host.write(path, f'{provider} u2.0 nonthreadsafe default {library} dapl.2.0 "{device}" ""\n')
    # dtest can crash as it unloads a provider whose thread still runs. A preloaded one stays.
    command = (f'LD_PRELOAD="$LD_PRELOAD {library}" '
               f"exec dtest -P {provider} {options} -b {SIZE} -B {ROUNDS}")
    return host.start(["env", f"DAT_OVERRIDE={path}", "DAPL_SCM_NETDEV=ib0", "stdbuf", "-oL",
                       "sh", "-c", command])


def connections_accepted(host):
    """Less those that it has opened, because DAPL's threads also connect through loopback."""
    lines = host.read("/proc/thread-self/net/snmp").splitlines()
    tcp = dict(zip(*(line.split() for line in lines if line.startswith("Tcp:"))))
    return int(tcp["PassiveOpens"]) - int(tcp["ActiveOpens"])


def has_socket(host, state):
    return host.run(f"ss -Htn state {state} not src 127.0.0.1").stdout


def dtest(server, client, provider, options=""):
    """Returns what the server and the client have printed."""
    listener = start_dtest(server, provider, options)
    with output_on_failure(listener):
        wait_for(lambda: has_socket(server, "listening"), "dtest to listen")
        # The server invites the client before it is ready, and the client tries only once.
        listener.signal(signal.SIGSTOP)
        caller = start_dtest(client, provider, f"{options} -h {server.ipv4}")
        wait_for(lambda: has_socket(client, "established"), "dtest to ask for its invitation")
        caller.signal(signal.SIGSTOP)
        listener.signal(signal.SIGCONT)
        listener.wait_output("Server waiting for connect request")
        caller.signal(signal.SIGCONT)
        # Its exit status is 0 after a failure too.
        for process in caller, listener:
            process.wait_output("DAPL Test Complete. PASSED", timeout=120)
    return listener.wait().stdout, caller.wait().stdout


def compared_writes(server, client, provider):
    """With -D, the server writes a pattern back, and the client compares each byte."""
    before = server.counters(), client.counters()
    assert "PINGPONG with DATA CHECK" in dtest(server, client, provider, "-D")[1]
    for counters in before:
        assert counters.delta()["rdma_write_bytes"] == ROUNDS * SIZE


def writes_reads_and_sends(server, client, provider):
    """Without -D, it only prints the text at the start of each buffer."""
    before = server.counters(), client.counters()
    at_server, at_client = dtest(server, client, provider)
    assert "write buffer contains: client RDMA write data...\n" in at_server
    assert "write buffer contains: server RDMA write data...\n" in at_client
    # Neither waits for the other to fill the buffer that it reads, so one may be too early.
    assert ("read buffer contains: client RDMA read data...\n" in at_server or
            "read buffer contains: server RDMA read data...\n" in at_client)
    for counters in before:
        assert counters.delta()["rdma_read_bytes"] >= SIZE


@pytest.mark.parametrize("dapl_provider", PROVIDERS)
@pairings(always=MAIN_PAIRINGS)
def test_dtest_connects_over_ib0_and_moves_its_data(shared, pairing, dapl_provider):
    server, client, _ = server_and_client(shared, pairing)
    connections = 1 + PROVIDERS[dapl_provider][2]
    for run in compared_writes, writes_reads_and_sends:
        before, accepted = server.counters(), connections_accepted(server)
        run(server, client, dapl_provider)
        # Nothing but ib0 joins the two namespaces.
        assert connections_accepted(server) - accepted == connections
        assert before.delta()["ud_rx_tcp"] + before.delta()["rc_rx_tcp"] >= 2 * connections
