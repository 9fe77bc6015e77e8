# SPDX-License-Identifier: GPL-2.0
"""Queues that fail or stall, verbs that are refused, and an adapter that goes away."""

import errno
import re

import pytest

from admin import status
from marks import (also_checked, checked, checked_in_full, on, second_tier, without_connectx,
                   without_providers, without_rdmavt)
from recovery import (RING, Flow, build, disconnect, forget, qpns, restart, ud_buffers,
                      wait_count, wait_fired, wait_gone, wait_qps)
from tests.bed.vm import traffic, wait_for

pytestmark = checked

GROUP = "239.1.2.3"


@pytest.fixture
def pair(shared):
    """Only the first opens connections, so there is exactly one."""
    a, b = hosts = shared(build, "ours", "ours:datagram")
    yield a, b
    for host in hosts:
        host.adapter.fault("clear_faults")


@also_checked
@pytest.mark.parametrize("end", [0, 1], ids=["opener", "acceptor"])
def test_qp_that_fails_while_idle_is_replaced(pair, end):
    a, b = pair
    Flow(a, b).wait("rc").finish()
    pair[end].adapter.fault("qp_error", "rc")
    for host in pair:
        wait_qps(host, 0)
    Flow(a, b).wait("rc").finish(lossless=True)


@also_checked
def test_ud_qp_that_fails_while_idle_is_restarted_under_its_address(pair):
    a, b = pair
    # Its receiver keeps the group joined throughout.
    Flow(a, b, GROUP).wait().sender.stop()
    address, stats = b.get("address"), b.stats()
    b.adapter.fault("qp_error", "ud")
    wait_count(stats, "ud_restarts")
    Flow(a, b, GROUP).wait().finish()
    Flow(b, a).wait("ud").finish(lossless=True)
    assert b.get("address") == address


@also_checked
@pytest.mark.parametrize("switch, value", [("drop_rc", 1), ("drop_ack", 1), ("rnr", 20)])
def test_connection_survives_and_loses_nothing(pair, switch, value):
    a, b = pair
    flow = Flow(a, b).wait("rc")
    connection, before = qpns(a), a.counters()
    (a if switch == "drop_rc" else b).adapter.fault(switch, value)
    wait_count(before, "rnr_naks_received" if switch == "rnr" else "retransmits")
    flow.wait("rc").finish(lossless=True)
    assert qpns(a) == connection


def test_endless_rnr_ends_the_connection(pair):
    a, b = pair
    flow = Flow(a, b).wait("rc")
    old = qpns(a)
    b.adapter.fault("rnr", "all")
    wait_gone(a, old)
    b.adapter.fault("rnr", 0)
    flow.wait("rc").finish()


def uncounted_messages(host, transport):
    """How many more the adapter has sent than the driver has counted, at a quiet moment."""
    def sample():
        adapter, driver = host.counters(), host.stats()
        name = f"{transport}_tx_messages"
        return not adapter.delta()[name] and [adapter[name] - driver[f"{transport}_tx_packets"]]

    return wait_for(sample, "a pause in the traffic")[0]


@also_checked
@pytest.mark.parametrize("transport", [pytest.param("ud", marks=without_providers), "rc"])
def test_failed_sends_count_as_errors_and_not_as_packets(pair, transport):
    failures = 3
    source, sink = pair if transport == "rc" else reversed(pair)
    stats, uncounted = source.stats(), uncounted_messages(source, transport)
    flow = Flow(source, sink)
    for _ in range(failures):
        flow.wait(transport)
        source.adapter.fault(f"send_error_{transport}")
        wait_fired(source, f"send_error_{transport}")
    flow.wait(transport).finish()
    counted = stats.delta()
    assert counted["tx_error_completion"] == failures
    assert counted["tx_errors"] == failures + counted["tx_error_flushed"]
    assert uncounted_messages(source, transport) == uncounted


@also_checked
def test_stalled_adapter_causes_a_transmit_timeout_and_a_restart(pair):
    a, b = pair
    connected, datagrams = Flow(a, b).wait("rc"), Flow(a, b, GROUP).wait()
    mark, stats, old = a.guest.mark(), a.stats(), qpns(a)
    a.adapter.fault("stall")
    wait_gone(a, old)
    wait_count(stats, "ud_restarts")
    a.adapter.fault("stall", 0)
    datagrams.wait().finish()
    connected.wait("rc").finish()
    assert stats.delta()["tx_timeouts"]
    assert a.guest.log(mark, "the adapter has stopped sending")


@pytest.mark.parametrize("end", [pytest.param(0, marks=checked_in_full), 1],
                         ids=["opener", "acceptor"])
def test_connection_comes_after_each_refused_verb(pair, end):
    a, b = pair
    victim = pair[end]
    flow = Flow(a, b).wait("rc")
    for verb in "create_qp", "modify_qp", "create_srq", "create_cq", "post_srq_recv":
        if not victim.adapter.offers(f"fail_{verb}"):
            continue
        a.set_mode("datagram")
        for host in pair:
            wait_qps(host, 0)
        if not verb.endswith("_qp"):
            # That frees the SRQ and the CQs at once.
            victim.down()
        victim.adapter.fault(f"fail_{verb}")
        victim.up()
        a.set_mode("connected")
        wait_fired(victim, f"fail_{verb}")
        flow.wait("rc")
    flow.finish()
    restart(victim)


def test_carrier_comes_after_each_refused_verb(pair):
    a, b = pair
    flow = Flow(a, b, GROUP)
    for verb in "modify_qp", "post_recv", "attach_mcast", "create_ah":
        b.down()
        b.adapter.fault(f"fail_{verb}")
        b.up()
        wait_fired(b, f"fail_{verb}")
        b.wait_carrier()
        flow.wait()
    flow.finish()


@also_checked
@without_connectx
def test_carrier_goes_while_the_adapter_is_dead(pair):
    a, b = pair
    flow = Flow(a, b).wait("rc")
    a.adapter.fault("fail_query_port", "all")
    a.adapter.fault("event", "device_fatal")
    a.wait_carrier(present=False, timeout=30)
    assert a.run("ipoibctl status ib0 --json").json()[0]["state"] == "adapter-failed"
    a.adapter.fault("fail_query_port", 0)
    a.wait_carrier()
    flow.wait("rc").finish()


def test_refused_posts_cost_no_buffer_and_no_connection_for_good(pair, provider):
    a, b = pair
    flows = Flow(a, b).wait("rc"), Flow(b, a).wait("ud")
    posted = [host.counters()["posted_receives"] for host in pair]
    # A provider posts the datagrams and their buffers itself.
    on_ud = [] if provider else [(b, "post_send"), (a, "post_recv")]
    for host, verb in (a, "post_send"), *on_ud, (b, "post_srq_recv"):
        stats = host.stats()
        host.adapter.fault(f"fail_{verb}", 3)
        wait_fired(host, f"fail_{verb}")
        assert stats.delta()["tx_error_post" if verb == "post_send" else "rx_repost_failures"]
    for flow, transport in zip(flows, ("rc", "ud")):
        flow.wait(transport).finish()
    wait_for(lambda: all(host.counters()["posted_receives"] >= count
                         for host, count in zip(pair, posted)), "the rings to refill")


@without_providers
def test_refused_datagram_does_not_take_those_behind_it(pair):
    a, b = pair
    # A connection's keepalive could use the fault up.
    disconnect(a, b)
    Flow(a, b, GROUP).wait().sender.stop()
    stats, before = a.stats(), b.counters()
    a.adapter.fault("fail_post_send")
    traffic.Endpoint(a, "udp-send", GROUP, count=1, size=40000).wait()
    wait_count(before, "ud_rx_fragment", 19)
    assert stats.delta()["tx_error_post"] == 1


def test_refused_address_handle_delays_a_cold_peer_but_loses_nothing(pair):
    a, b = pair
    forget(a, b)
    a.adapter.fault("fail_create_ah", 3)
    Flow(a, b).wait("rc").finish(lossless=True)
    wait_fired(a, "fail_create_ah")


@without_rdmavt
def test_refused_verb_fails_a_new_child_or_setting_and_leaves_nothing(pair):
    a, _ = pair
    disconnect(*pair)
    before = a.counters()
    for verb in "alloc_pd", "create_cq", "create_qp":
        a.adapter.fault(f"fail_{verb}", "all")
        with pytest.raises(OSError) as refusal:
            a.set("create_child", "0x8042")
        a.adapter.fault("clear_faults")
        assert refusal.value.errno == errno.ENOMEM
        assert not a.exists("/sys/class/net/ib0.8042")
    assert all(before.delta()[f"live_{kind}"] <= 0 for kind in ("pd", "cq", "qp_ud"))

    settings = a.run("ethtool -c ib0").stdout
    a.adapter.fault("fail_modify_cq")
    assert a.run("ethtool -C ib0 rx-usecs 10 rx-frames 4", check=False).returncode
    assert a.run("ethtool -c ib0").stdout == settings


@pytest.mark.parametrize("flavour, adapter", [
    pytest.param("mlx", {"vectors": 4, "marker": "rts"}, marks=checked_in_full),
    ("hfi", {"undrained": "dangle", "mtu": 2048}), ("nosrq", {})], ids=["mlx", "hfi", "nosrq"])
def test_stream_survives_queue_errors(fabric, flavour, adapter):
    a, b = build(fabric, "ours", "ours", flavour=flavour, **adapter)
    stream = traffic.Stream(a, b, b.ipv4, gap_us=20000)
    faults = [(a, "qp_error", "rc"), (b, "qp_error", "rc"), (a, "send_error_rc", 1)]
    if flavour != "nosrq" and b.adapter.offers("srq_error"):
        faults.append((b, "srq_error", 1))
    for host, switch, value in faults:
        wait_count(b.counters(), "rc_rx_bytes", 1 << 17)
        old = qpns(host)
        host.adapter.fault(switch, value)
        wait_for(lambda: old - qpns(host), f"a QP to go after {switch}")
    wait_count(b.counters(), "rc_rx_bytes", 1 << 17)
    stream.finish()
    for host in a, b:
        assert host.stats()["cm_drain_timeouts"] == 0
        assert host.counters()["leaked_srq_buffers"] == 0


@checked_in_full
@without_rdmavt
def test_stream_survives_a_failed_cq(fabric):
    a, b = build(fabric, "ours", "ours")
    stream = traffic.Stream(a, b, b.ipv4, gap_us=20000)
    wait_count(b.counters(), "rc_rx_tcp")
    old, mark = qpns(b), b.guest.mark()
    b.adapter.fault("cq_error", "rc")
    wait_gone(b, old)
    assert b.guest.log(mark, "a shared queue failed")
    wait_count(b.counters(), "rc_rx_bytes", 1 << 17)
    stream.finish()


def acquainted(fabric, flavour):
    options = {} if flavour == "mlx5" else {"qp_qkey": "kept", "undrained": "dangle"}
    a, b = build(fabric, "ours", "ours", flavour=flavour, **options)
    for version in "ipv4", "ipv6":
        b.sysctl(f"net.{version}.neigh.ib0.base_reachable_time_ms", 3600000)
        b.sysctl(f"net.{version}.neigh.ib0.delay_first_probe_time", 3600)
    a.ping(b)
    a.ping(b.ipv6)
    return a, b


def assert_reachable(a, b, member):
    """By connection, datagram and group. b has to be told of a new address: it never asks."""
    for address in a.ipv4, a.ipv6:
        wait_for(lambda: a.get("address") in b.run(f"ip neigh show {address}").stdout,
                 f"the announcement of {address}")
    Flow(b, a).wait("rc").finish()
    Flow(a, b, "239.1.2.4").wait().finish()
    b.ping(a.ipv6)
    goal = member.progress().packets + 1
    traffic.Endpoint(b, "udp-send", GROUP, port=member.port, id=1, gap_us=40000)
    wait_for(lambda: member.progress().packets >= goal, "the group to be received")


@on("6.12", "5.10", "debug")
@without_rdmavt
@without_providers
@pytest.mark.parametrize("flavour", ["mlx", "mlx5", "hfi1"])
def test_failed_ud_cq_is_replaced_under_traffic(fabric, flavour):
    a, b = acquainted(fabric, flavour)
    member = traffic.join(b, a, GROUP)
    stream = traffic.Stream(a, b, b.ipv4, gap_us=20000)
    traffic.Endpoint(a, "udp-send", "239.1.2.5", gap_us=20000)
    a.ping(b, size=60000)
    address, flaps, before, stats = (a.get("address"), a.get("carrier_changes"), a.counters(),
                                     a.stats())
    a.adapter.fault("cq_error", "ud")
    wait_count(stats, "ud_restarts")
    assert stats.delta()["ud_rx_bytes"] >= 0 and stats.delta()["ud_tx_bytes"] >= 0
    # Beside mlx5 the QP carries nothing, so nothing else may be disturbed.
    undisturbed = (address, flaps) == (a.get("address"), a.get("carrier_changes"))
    assert undisturbed == (flavour == "mlx5")
    assert_reachable(a, b, member)
    stream.finish()
    assert before.delta()["live_qp_ud"] == 0
    assert before.delta()["netdev_opens"] == (flavour == "hfi1")


@also_checked
@second_tier
@without_rdmavt
@without_providers
@pytest.mark.parametrize("flavour, refused", [
    ("mlx", "create_cq"), ("mlx", "create_qp"), ("mlx5", "create_qp"), ("hfi1", "create_cq"),
    ("hfi1", "netdev_init")])
def test_failed_ud_cq_is_replaced_once_the_adapter_allows(fabric, flavour, refused):
    a, b = acquainted(fabric, flavour)
    member = traffic.join(b, a, GROUP)

    def fail():
        a.adapter.fault(f"fail_{refused}", "all")
        a.adapter.fault("cq_error", "ud")
        wait_for(lambda: status(a)["state"] == "no-resources", "the refusal to show")

    fail()
    a.run("ethtool -G ib0 rx 128; ethtool -S ib0; ip link set ib0 txqueuelen 300")
    a.adapter.fault("clear_faults")
    a.wait_carrier()
    assert_reachable(a, b, member)
    # The simulator reports whatever this leaves behind.
    fail()
    a.adapter.unplug()


@second_tier
@without_rdmavt
@without_providers
def test_ud_cq_that_fails_while_down_is_replaced_with_its_moderation(fabric):
    a, b = acquainted(fabric, "mlx")
    a.run("ethtool -C ib0 rx-usecs 60000 rx-frames 1000")
    a.down()
    a.adapter.fault("cq_error", "ud")
    fabric.bring_up(a)
    a.ping(b)
    assert float(re.search(r"= ([\d.]+)/", a.ping(b).stdout)[1]) >= 20


@pytest.mark.parametrize("undrained", [
    pytest.param("discard", marks=[checked_in_full, second_tier]), "dangle"])
@without_rdmavt
def test_qp_that_does_not_drain_is_destroyed_safely(fabric, undrained):
    a, b = build(fabric, "ours", "ours:datagram", undrained=undrained, marker="rts")
    flow = Flow(a, b, gap_us=10000).wait("rc")
    # No last-WQE event, no marker either, and a QP that never reaches RTS.
    for switches in ["drop_last_wqe"], ["drop_last_wqe", "fail_post_send"], ["fail_modify_qp"]:
        old, before = qpns(b), b.counters()
        for switch in switches:
            b.adapter.fault(switch, "all")
        a.adapter.fault("qp_error", "rc")
        wait_gone(b, old)
        assert before.delta()["faults_fired"]
        b.adapter.fault("clear_faults")
        flow.wait("rc")
    flow.finish()
    assert b.stats()["cm_drain_timeouts"]
    wait_for(lambda: b.counters()["posted_receives"] == ud_buffers(b) + RING // 2,
             "the buffers that a ring starts with")


@pytest.mark.parametrize("surprise", [pytest.param(False, marks=checked_in_full), True],
                         ids=["orderly", "surprise"])
def test_adapter_is_removed_with_sends_outstanding(fabric, surprise):
    a, b = build(fabric, "ours", "ours", vectors=4, undrained="dangle")
    flows = [Flow(a, b).wait("rc"), Flow(a, b, GROUP).wait(), Flow(b, a).wait("rc")]
    a.adapter.fault("stall")
    wait_for(lambda: a.counters()["pending_sends"] >= 8, "sends to pile up")
    if surprise:
        a.adapter.fault("link", "down")
    a.adapter.unplug()
    assert not a.exists("/sys/class/net/ib0")
    for flow in flows:
        flow.sender.process.kill()

    a.adapter.plug()
    a.attach("connected")
    fabric.bring_up(a)
    Flow(a, b).wait("rc").finish()


def test_adapter_is_removed_with_a_ud_qp_that_cannot_be_stopped(fabric):
    a, b = build(fabric, "ours:datagram", "ours:datagram")
    Flow(a, b).wait("ud")
    mark = a.guest.mark()
    a.adapter.fault("stall")
    wait_for(lambda: a.counters()["pending_sends"], "a send that names an address handle")
    a.adapter.fault("fail_modify_qp", "all")
    a.adapter.unplug()
    assert a.guest.log(mark, "refuses to reset the UD QP")
