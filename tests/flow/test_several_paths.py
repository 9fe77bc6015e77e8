# SPDX-License-Identifier: GPL-2.0
"""With an LMC, a peer's connections spread over its LIDs and outlive the death of one route."""

import signal
from dataclasses import replace

import pytest

from ctl import peer
from marks import also_checked, checked_in_full, second_tier, with_connectx, with_rdmavt
from paths import Flows, connections, offsets, wait_every_flow
from recovery import Flow, build, qpns, reaches, wait_count
from tests.bed.soak.peer import Peer, Target
from tests.bed.vm import traffic, wait_for

ALL = [0, 1, 2, 3]


def with_lmc(fabric, *drivers, **options):
    fabric.subnet(lmc=2)
    return build(fabric, *drivers, **options)


def spread(a, b):
    flows = Flows(a, b).wait_on(*ALL)
    wait_for(lambda: offsets(a, b) == offsets(b, a) == ALL, "a connection on each path")
    return flows


@with_connectx
@with_rdmavt
def test_flows_spread_over_every_lid_in_order(fabric):
    a, b = with_lmc(fabric, "ours", "ours")
    spread(a, b).finish(lossless=True)
    assert not a.stats()["cm_failures"] and not a.stats()["path_failures"]
    pairs = {(int(qp["local_lid"]) - a.adapter.lid, int(qp["remote_lid"]) - b.adapter.lid)
             for qp in a.adapter.table("qps") if qp["type"] == "rc" and qp["state"] == "RTS"}
    assert pairs == {(offset, offset) for offset in ALL}


def test_paths_are_asked_for_only_as_connections_need_them(fabric):
    a, b = with_lmc(fabric, "ours", "ours")
    a.ping(b)
    assert a.stats()["path_queries"] == 1
    # Each datagram of this flow follows a pause, after which a flow may change its queue.
    Flow(a, b, gap_us=700_000).wait("rc").finish(lossless=True)
    assert offsets(a, b) == [0] and not b.counters()["lid_1_rx_bytes"]


@also_checked
@pytest.mark.parametrize("dead", [0, pytest.param(2, marks=second_tier)])
def test_flows_leave_a_dead_path_without_the_sm_and_come_back(fabric, dead):
    a, b = with_lmc(fabric, "ours", "ours")
    flows = spread(a, b)
    others = {row["local_qpn"] for row in connections(a, b) if row["lid"] != b.adapter.lid + dead}
    fabric.sm.signal(signal.SIGSTOP)
    try:
        b.adapter.route(dead, "cut")
        wait_for(lambda: dead not in offsets(a, b), "the dead path's connection to fail")
        wait_every_flow(a, b)
        reaches(a, b.ipv4)
        b.adapter.route(dead, "ok")
        wait_for(lambda: offsets(a, b) == ALL, "the path to be used again", 90)
    finally:
        fabric.sm.signal(signal.SIGCONT)
    flows.wait_on(dead).finish()
    assert others < {row["local_qpn"] for row in connections(a, b)}


@second_tier
def test_receiver_finds_out_that_its_datagrams_path_has_died_both_ways(fabric):
    a, b = with_lmc(fabric, "ours", "ours")
    flows = spread(a, b)
    wait_for(lambda: b.stats()["path_queries"] > 1, "the receiver to have a second path")
    for host in a, b:
        host.adapter.route(0, "cut")
    wait_for(lambda: 0 not in offsets(a, b) + offsets(b, a), "both hosts to give the path up")
    a.run("ip neigh flush dev ib0")
    reaches(a, b.ipv4)
    wait_every_flow(a, b)
    flows.finish()


@checked_in_full
def test_only_connection_to_an_in_tree_host_moves_off_a_dead_path(fabric):
    a, b = with_lmc(fabric, "ours", "intree")
    stream = traffic.Stream(a, b, b.ipv4, gap_us=5000)
    wait_for(lambda: "active" in [row["role"] for row in connections(a, b)], "a connection")
    before = b.counters()
    b.adapter.route(0, f"cut {a.adapter.number}")
    wait_count(before, "lid_1_rx_bytes", 100)
    assert {row["lid"] for row in connections(a, b) if row["role"] == "active"} == \
        {b.adapter.lid + 1}
    # The in-tree driver's own connection has its ACKs on the dead route, and knows no other.
    b.set_mode("datagram")
    stream.wait_progress()
    reaches(a, b.ipv4)
    stream.finish()


@second_tier
def test_main_path_stands_in_while_the_sa_gives_no_other(fabric):
    a, b = with_lmc(fabric, "ours", "ours")
    a.ping(b)
    wait_for(lambda: offsets(a, b) == [0], "the first connection")
    a.adapter.fault("drop_sa_answer", "all")
    flows = Flows(a, b)
    wait_for(lambda: offsets(a, b) == [0] * 4, "each queue to have a connection", 90)
    assert peer(a, b)["last_error"] == "query for a further path: no answer from the SA"
    a.adapter.fault("drop_sa_answer", 0)
    wait_for(lambda: offsets(a, b) == ALL, "each connection to move to its own path", 90)
    flows.finish()


@second_tier
def test_paths_follow_a_change_of_the_lmc(fabric):
    a, b = with_lmc(fabric, "ours", "ours")
    flows = spread(a, b)
    for lmc in 0, 1:
        fabric.sm.restart(lmc=lmc)
        wait_for(lambda: offsets(a, b) == ALL[:1 << lmc], f"the paths of LMC {lmc}", 90)
        wait_every_flow(a, b)
    flows.finish()


@second_tier
def test_req_in_another_hosts_name_gets_none_of_its_traffic_from_any_lid(fabric):
    a, b = with_lmc(fabric, "ours", "ours")
    stranger, target, victim = Peer(fabric), Target.of(a), Target.of(b)
    flows, kept = spread(a, b), qpns(b)
    stats = a.stats()
    for offset in ALL:
        offer = replace(stranger.extended_offer(), qpn=victim.qpn, queue=offset)
        claim = stranger.request(replace(target, lid=target.lid + offset), offer,
                                 as_guid=victim.guid)
        stranger.wait("rep", on=claim)
    wait_count(stats, "cm_established", 4)
    flows.wait_on(*ALL).finish(lossless=True)
    assert not stranger.events("frame") and kept <= qpns(b)


@second_tier
def test_all_lids_of_a_port_share_its_part_of_the_connections(fabric):
    host, early = with_lmc(fabric, "ours:datagram", "ours")
    fabric.set_parameter("max_connections", 4)
    Flow(early, host).wait("rc", 10).finish()
    kept, stranger, target = qpns(early), Peer(fabric), Target.of(host)
    for number in range(12):
        offer = replace(stranger.plain_offer(), qpn=0x1000 + number)
        stranger.wait("rep", "rej",
                      on=stranger.request(replace(target, lid=target.lid + number % 4), offer))
    assert kept <= qpns(early)
