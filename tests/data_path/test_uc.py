# SPDX-License-Identifier: GPL-2.0
"""Unreliable connections."""

import errno

import pytest

from datapath import (CONNECTED_MTU, RC_FLAG, UC_FLAG, address_flags, both_versions, connect,
                      connections, set_queues, transports)
from marks import stock_kernels
from tests.bed.vm import traffic, wait_for


def two_uc_hosts_and_two_others(fabric):
    a, b, *_ = hosts = fabric.hosts("ours", "ours", "ours", "intree", mode="connected", up=False)
    set_queues(1, a, b)
    for host in a, b:
        host.set("cm_transport", "uc")
    fabric.bring_up(*hosts)
    connect(a, b, "uc")
    return hosts


@pytest.fixture
def hosts(shared):
    return shared(two_uc_hosts_and_two_others)


@stock_kernels
def test_uc_carries_traffic_between_hosts_that_advertise_it(hosts):
    a, b, *_ = hosts
    assert address_flags(a) == address_flags(b) == RC_FLAG | UC_FLAG
    for source, sink in (a, b), (b, a):
        before = source.counters()
        for version in both_versions:
            traffic.tcp(source, sink, sink.address(version), 1 << 18)
            traffic.udp(source, sink, sink.address(version), count=3, size=100, step=30000)
        counted = before.delta()
        assert transports(counted, "tcp") == transports(counted, "udp") == {"uc"}
    a.ping(b, "-M", "do", size=CONNECTED_MTU - 28)
    assert {qp["access"] for qp in connections(a)} == {"0x0"}


@stock_kernels
def test_uc_connection_survives_a_lost_message(hosts):
    a, b, *_ = hosts
    stream = traffic.Stream(a, b, b.ipv4, gap_us=2000)
    before = a.counters()
    a.adapter.fault("drop_uc", 1)
    wait_for(lambda: before.delta()["drop_fault"] == 1, "the loss")
    stream.wait_progress(1 << 20)
    stream.finish()
    counted = before.delta()
    assert transports(counted, "tcp") == {"uc"}
    assert counted["cm_req"] == counted["cm_rep"] == counted["retransmits"] == 0


def test_rc_is_used_with_hosts_that_do_not_advertise_uc(hosts):
    a, _, *others = hosts
    for other in others:
        assert address_flags(other) == RC_FLAG
        connect(a, other)
        traffic.tcp(a, other, other.ipv4, 1 << 18)
        traffic.tcp(other, a, a.ipv6, 1 << 18)
        counted = other.counters()
        assert counted["rc_rx_bytes"] > 1 << 18 and counted["rc_tx_tcp"]
        assert {qp["type"] for qp in connections(other)} == {"rc"}
    assert hosts[-1].counters()["cm_rej"] == 0


def test_transport_changes_under_traffic_and_a_bad_one_changes_nothing(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    with pytest.raises(OSError) as refusal:
        a.set("cm_transport", "xrc")
    assert (refusal.value.errno, a.get("cm_transport")) == (errno.EINVAL, "rc")
    stream = traffic.Stream(a, b, b.ipv4, gap_us=5000)
    for transport, flags in ("uc", RC_FLAG | UC_FLAG), ("rc", RC_FLAG):
        for host in a, b:
            host.set("cm_transport", f"{transport}\n")
        assert (a.get("cm_transport"), address_flags(a)) == (transport, flags)
        before = a.counters()
        wait_for(lambda: before.delta()[f"{transport}_tx_tcp"] and
                 {qp["type"] for qp in connections(a)} == {transport}, f"a move to {transport}")
        stream.wait_progress()
    stream.finish()


@pytest.mark.parametrize("end", [0, 1], ids=["opener", "acceptor"])
def test_rc_is_used_for_want_of_uc_but_not_for_a_passing_shortage(fabric, end):
    a, b = hosts = fabric.hosts("ours:connected", "ours:datagram", up=False)
    lacking, = fabric.hosts("ours:datagram" if end else "ours:connected", up=False,
                            adapter={"uc": 0})
    for host in a, b, lacking:
        host.set("cm_transport", "uc")
    fabric.bring_up(a, b, lacking)
    hosts[end].adapter.fault("fail_create_qp")
    connect(a, b, "uc")
    connect(*((a, lacking) if end else (lacking, b)), "rc")
