# SPDX-License-Identifier: GPL-2.0
"""Connections, modes, adapters and the module come and go."""

import errno

import pytest

from admin import interfaces_of
from datapath import (CONNECTED_MTU, RC_FLAG, address_flags, both_versions, connect, connections,
                      path_mtu, transports)
from marks import (checked, checked_in_full, from_the_oldest, second_tier, stock_kernels,
                   with_connectx, with_rdmavt)
from recovery import Flow, build, introduce, qpns, wait_gone
from tests.bed.vm import Host, traffic, wait_for

pytestmark = [with_connectx, with_rdmavt]


def verbs_objects(host):
    return {name: count for name, count in host.counters().items() if name.startswith("live_")}


@second_tier
@checked_in_full
def test_idle_connection_is_closed_and_traffic_opens_another(fabric):
    a, b = hosts = fabric.hosts("ours", "ours", mode="connected")
    # ARP would wake the peers.
    introduce(a, b)
    introduce(b, a)
    connect(a, b)
    for host in hosts:
        wait_for(lambda: host.run("ipoibctl peers --json").json()[0]["idle_ms"] > 6000,
                 "the peer to fall asleep")
    fabric.set_parameter("idle_timeout", 1)
    wait_for(lambda: not connections(a) and not connections(b), "the connection to close")
    assert sum(host.stats()["cm_idle_closes"] for host in hosts)
    assert sum(host.counters()["cm_dreq"] for host in hosts)
    assert not any(host.counters().get("leaked_srq_buffers") for host in hosts)
    connect(a, b)
    assert not any(host.stats()["cm_failures"] for host in hosts)


@from_the_oldest
def test_mode_switches_under_traffic(fabric):
    a, b, plain = fabric.hosts("ours", "ours", "intree", mode="connected")
    streams = [traffic.Stream(source, sink, sink.address(version), gap_us=100000)
               for source, sink, version in ((a, b, 4), (a, plain, 6), (b, a, 6), (plain, a, 4))]

    def sends_only_on(transport):
        before = a.counters()
        for stream in streams:
            stream.wait_progress(1 << 16)
        return transports(before.delta(), "tcp") == {transport}

    for mode, mtu, transport in [("datagram", 2044, "ud"), ("connected", CONNECTED_MTU, "rc")] * 2:
        a.set("mode", mode)
        assert (a.get("mode"), int(a.get("mtu"))) == (mode, mtu)
        wait_for(lambda: sends_only_on(transport), f"the streams to move to {transport}")
    for mode in ["datagram", "connected"] * 10:
        a.set("mode", mode)
    wait_for(lambda: sends_only_on("rc"), "the streams to settle")
    for stream in streams:
        stream.finish()


@stock_kernels
def test_interface_follows_its_adapter(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    connect(a, b)
    traffic.Stream(a, b, b.ipv4, gap_us=2000)
    b.adapter.unplug()
    assert not b.exists("/sys/class/net/ib0")
    fabric.end_processes()

    b.adapter.plug()
    b.attach("connected")
    fabric.bring_up(b)
    # Its ARP request tells the other host of the new QPN.
    connect(b, a)
    traffic.tcp(a, b, b.ipv4, 1 << 18)


@checked_in_full
def test_each_port_of_an_adapter_has_an_interface(fabric):
    a, = fabric.hosts("ours", mode="connected", adapter={"ports": 2})
    other, = interfaces_of(fabric.guest, a.adapter.guid + 1)
    fabric.namespaces.append(b := Host(a.adapter, 2, "ours"))
    b.take(fabric.guest, other)
    b.set_mode("connected")
    b.add_address(f"{b.ipv4}/24")
    fabric.bring_up(b)
    assert (a.get("dev_port"), b.get("dev_port")) == ("0", "1")

    connect(a, b)
    traffic.tcp(a, b, b.ipv4, 1 << 18)
    assert {qp["port"] for qp in connections(a)} == {"1", "2"}
    a.adapter.fault("port2/link", "down")
    b.wait_carrier(present=False)
    assert a.has_carrier()
    a.adapter.unplug()
    assert not a.exists("/sys/class/net/ib0") and not b.exists("/sys/class/net/ib0")


@second_tier
@checked_in_full
def test_connections_do_without_an_srq_until_one_can_be_made(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected", up=False)
    start = fabric.guest.mark()
    a.adapter.fault("fail_create_srq", "all")
    fabric.bring_up(a, b)
    connect(a, b)
    before = a.counters()
    traffic.tcp(b, a, a.ipv4, 1 << 18)
    assert before.delta()["rc_rx_bytes"] > 1 << 17
    assert {qp["srq"] for qp in connections(a)} == {"0"}
    assert fabric.guest.log(start, "cannot create a shared receive queue")

    flow = Flow(b, a).wait("rc")
    a.adapter.fault("fail_create_srq", 0)
    wait_for(lambda: {qp["srq"] for qp in connections(a)} == {"1"}, "connections on an SRQ")
    flow.wait("rc").finish(lossless=True)


@checked_in_full
def test_without_qps_datagrams_carry_all_and_the_log_says_why(fabric, provider):
    a, b, plain = fabric.hosts("ours", "ours", "intree", mode="connected")
    start = fabric.guest.mark()
    a.adapter.fault("fail_create_qp", "all")
    traffic.tcp(a, b, b.ipv4, 1 << 18)
    wait_for(lambda: fabric.guest.log(start, "out of memory or adapter resources"), "a reason")

    # The in-tree driver never falls back, unless the address stops offering connections.
    probe = traffic.Endpoint(plain, "udp-send", a.ipv4, size=64, gap_us=50000)
    wait_for(lambda: not address_flags(a), "the offer to be withdrawn")
    probe.process.kill()
    assert fabric.guest.log(start, "connected mode is unavailable, using datagrams")
    if provider == "hfi1":
        # The in-tree driver leaves a packet that is too large to hfi1, which only drops it.
        plain.set_mtu(2044)
    traffic.tcp(plain, a, a.ipv4, 1 << 18)
    assert transports(a.counters(), "messages") == {"ud"}


def test_adapter_that_cannot_connect_stays_in_datagram_mode_and_says_why(fabric):
    fabric.use("production", max_nonsrq_conn_qp=0, default_mode="connected")
    start = fabric.guest.mark()
    a, = fabric.hosts("ours")
    b, = fabric.hosts("ours", flavour="nosrq")
    with pytest.raises(OSError) as refusal:
        b.set("mode", "connected")
    assert refusal.value.errno == errno.EOPNOTSUPP
    assert fabric.guest.log(start, "the adapter has no SRQ and max_nonsrq_conn_qp is 0")
    assert (a.get("mode"), address_flags(a)) == ("connected", RC_FLAG)
    assert (b.get("mode"), address_flags(b), b.get("mtu")) == ("datagram", 0, "2044")

    for version in both_versions:
        traffic.tcp(a, b, b.address(version), 1 << 18)
        a.ping(b.address(version), size=30000)
    a.ping(b, "-M", "do", size=30000, check=False)
    assert path_mtu(a, b.ipv4) == 2044
    assert a.counters()["cm_req"] == 0


@pytest.mark.parametrize("undrained", ["discard", pytest.param("dangle", marks=checked)])
def test_unloading_under_traffic_gives_back_every_verbs_object(fabric, undrained):
    fabric.use("none")
    fabric.subnet()
    adapters = [fabric.plug(undrained=undrained, marker="rts") for _ in range(2)]
    a, b = hosts = [Host(adapter, number, "ours") for number, adapter in enumerate(adapters, 1)]
    fabric.namespaces += hosts
    for adapter in adapters:
        adapter.wait_active()
    # The SA client makes its address handle a moment after the port is active.
    wait_for(lambda: all(verbs_objects(host)["live_ah"] == 1 for host in hosts), "the SA's handle")
    bare = [verbs_objects(host) for host in hosts]

    fabric.use("production")
    for host in hosts:
        host.attach("connected")
    fabric.bring_up(a, b)
    connect(a, b)
    traffic.Stream(a, b, b.ipv4)
    traffic.Stream(b, a, a.ipv6, gap_us=2000)
    traffic.Endpoint(a, "udp-send", "224.0.0.1", size=20000, gap_us=5000)
    fabric.guest.rmmod(fabric.module)
    fabric.end_processes()
    wait_for(lambda: [verbs_objects(host) for host in hosts] == bare, "every object to go")
    assert not any(host.counters().get("leaked_srq_buffers") for host in hosts)


def test_in_tree_sender_loses_nothing_in_a_connection_that_we_close(fabric):
    a, plain = build(fabric, "ours:datagram", "intree")
    flow = Flow(plain, a, gap_us=2000).wait("rc")
    old = qpns(a)
    a.run("ethtool -K ib0 rx off")
    wait_gone(a, old)
    flow.wait("rc").finish()
    assert a.counters()["drop_no_qp"] == plain.counters()["send_errors"] == 0
