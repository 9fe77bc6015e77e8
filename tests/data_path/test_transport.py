# SPDX-License-Identifier: GPL-2.0
"""When connections are made, who may send on them, and what multicast needs."""

import pytest

from datapath import (attached_groups, both_versions, connect, connections, set_queues, transports)
from marks import checked_in_full, on, with_connectx, with_rdmavt
from tests.bed.vm import traffic, wait_for

pytestmark = [with_connectx, with_rdmavt]


def test_req_goes_out_with_the_arp_reply(fabric):
    asker, answerer = fabric.hosts("ours:datagram", "ours:connected")
    asker.ping(answerer)
    wait_for(lambda: [qp for qp in connections(answerer) if qp["state"] == "RTS"], "a connection")
    counted = answerer.counters()
    assert counted["cm_req"] and not asker.counters()["cm_req"]
    assert not transports(counted, "tcp") and not transports(counted, "udp")


def test_datagrams_carry_a_flow_until_its_connection_is_up(fabric):
    a, b = fabric.hosts("ours:connected", "ours:datagram")
    # Without ARP, and with only ICMP, nothing asks for a connection.
    a.ping(b.ipv6)
    assert not a.counters()["cm_req"]
    a.adapter.fault("drop_cm_req", "all")
    stream = traffic.Stream(a, b, b.ipv6, gap_us=2000)
    stream.wait_progress()
    wait_for(lambda: a.counters()["cm_req"], "a REQ")
    assert transports(a.counters(), "tcp") == {"ud"}
    a.adapter.fault("clear_faults")
    wait_for(lambda: a.counters()["rc_tx_tcp"], "the flow to move")
    stream.wait_progress()
    before = a.counters()
    stream.wait_progress()
    assert transports(before.delta(), "tcp") == {"rc"}
    stream.finish()


def settled_on_one_qp(a, b):
    ours, theirs = connections(a), connections(b)
    return len(ours) == len(theirs) == 1 and ours[0]["remote_qpn"] == theirs[0]["qpn"]


def test_one_qp_serves_both_directions_between_our_hosts(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    set_queues(1, a, b)
    connect(a, b)
    connect(b, a)
    traffic.tcp(a, b, b.ipv4)
    traffic.tcp(b, a, a.ipv6)
    wait_for(lambda: settled_on_one_qp(a, b), "a single connection")
    ends = connections(a) + connections(b)
    assert sorted(qp["passive"] for qp in ends) == ["0", "1"]
    assert all(int(qp["sent"]) > 16 and int(qp["received"]) > 16 for qp in ends)


@on("6.12", "debug")
def test_crossing_reqs_leave_one_connection_that_the_smaller_address_accepted(fabric):
    a, b = hosts = fabric.hosts("ours", "ours")
    set_queues(1, a, b)
    streams = [traffic.Stream(a, b, b.ipv4, gap_us=20000),
               traffic.Stream(b, a, a.ipv4, gap_us=20000)]
    # Each REQ is under way before the other can arrive.
    for host in hosts:
        host.adapter.fault("delay_cm_req", 1500)
    for host in hosts:
        host.set_mode("connected")
    wait_for(lambda: all(host.counters()["rc_tx_tcp"] for host in hosts), "a connection")
    wait_for(lambda: settled_on_one_qp(a, b), "a single connection")
    for stream in streams:
        stream.finish()
    smaller = min(hosts, key=lambda host: host.get("address"))
    assert smaller.counters()["passive_tx"]
    stats = [host.stats() for host in hosts]
    assert sum(counted["cm_crossed"] for counted in stats)
    assert [(counted["cm_established"], counted["cm_failures"]) for counted in stats] == [
        (1, 0), (1, 0)]


def mixed_hosts(fabric):
    a, b, plain = fabric.hosts("ours", "ours", "intree", mode="connected", mtu=1500)
    for source, sink in (plain, a), (a, plain), (a, b):
        connect(source, sink)
    return a, b, plain


@checked_in_full
def test_in_tree_peer_gets_only_standard_frames_on_a_connection_that_we_opened(shared):
    a, _, plain = shared(mixed_hosts)
    for version in both_versions:
        traffic.tcp(a, plain, plain.address(version), 1 << 18)
        traffic.tcp(plain, a, a.address(version), 1 << 18)
        traffic.udp(a, plain, plain.address(version), count=32, size=1200, gso=1, burst=16)
    counted = plain.counters()
    assert counted["rc_rx_bytes"] > 1 << 19
    assert counted["rc_rx_largest"] == 1500 + 4
    assert counted["rc_rx_reserved"] == counted["ud_rx_reserved"] == 0
    toward_plain = [qp for qp in connections(a) if int(qp["remote_lid"]) == plain.adapter.lid]
    assert sorted((qp["passive"], int(qp["sent"]) > 0) for qp in toward_plain) == [
        ("0", True), ("1", False)]


@checked_in_full
def test_connections_grant_no_remote_access(shared):
    a, b, _ = shared(mixed_hosts)
    qps = [qp for qp in connections(a) + connections(b) if qp["state"] == "RTS"]
    assert {qp["passive"] for qp in qps} == {"0", "1"}
    assert {qp["access"] for qp in qps} == {"0x0"}


@pytest.mark.parametrize("address", ["192.0.2.255", "224.0.0.1", "ff02::1"])
def test_broadcast_reaches_every_host_once(shared, address):
    hosts = shared(mixed_hosts)
    everyone = ("ff12:401b:ffff::ffff:ffff", "ff12:401b:ffff::1", "ff12:601b:ffff::1")
    wait_for(lambda: all(attached_groups(host).get(mgid) for host in hosts for mgid in everyone),
             "the groups to be routed")
    # The sender hears its own from the stack, and must drop the copy that its adapter loops back.
    hosts[0].sysctl("net.ipv4.conf.ib0.accept_local", 1)
    first = traffic.Endpoint(hosts[0], "udp-recv", address)
    receivers = [first, *(traffic.Endpoint(host, "udp-recv", address, port=first.port)
                          for host in hosts[1:])]
    before = hosts[0].counters()
    for number, source in enumerate((hosts[0], hosts[2])):
        traffic.Endpoint(source, "udp-send", address, port=first.port, id=number, count=4).wait()
    for receiver in receivers:
        wait_for(lambda: receiver.progress().packets == 8, "both senders' datagrams")
        assert receiver.stop().duplicates == 0
    assert transports(before.delta(), "udp") == {"ud"}


@checked_in_full
def test_sender_joins_send_only_and_a_listener_in_full(shared):
    a, b, plain = shared(mixed_hosts)
    group, mgid = "239.0.0.77", "ff12:401b:ffff::f00:4d"
    before = a.counters()
    member = traffic.join(a, b, group)
    assert before.delta()["sa_join"]
    assert mgid in attached_groups(b) and mgid not in attached_groups(a)

    listener = traffic.join(plain, a, group)
    assert mgid in attached_groups(a)
    listener.stop()
    wait_for(lambda: mgid not in attached_groups(a), "the group to be left")
    member.stop()
    traffic.join(a, b, group)
    assert mgid not in attached_groups(a)
