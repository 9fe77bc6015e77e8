# SPDX-License-Identifier: GPL-2.0
"""Traffic classes: mqprio sorts the packets, and the SA gives each class its service level."""

import errno

import pytest

from admin import assert_refused, idle_host
from ctl import guid, peer
from manual import blocks
from marks import also_checked, from_the_oldest, second_tier, with_providers, without_providers
from paths import BULK, MQPRIO, URGENT, Flows, connections, set_classes
from recovery import Flow, build, qpns, qps, restart, wait_count, wait_fired
from tests.bed.vm import traffic, wait_for
from tests.bed.vm.opensm import QOS_OPTIONS, QOS_POLICY


def with_qos(fabric, *drivers, lmc=0):
    fabric.subnet(lmc=lmc, qos=True)
    return build(fabric, *drivers)


def levels(host, other, role=None):
    """Each connection's QoS class and service level."""
    return sorted((row["qos_class"], row["sl"]) for row in connections(host, other)
                  if role in (None, row["role"]))


def assert_takes(source, sink, priority, sl):
    """Once the class has what it needs, all of a burst arrives on the service level."""
    def attempt():
        before = sink.counters()
        traffic.udp(source, sink, sink.ipv4, 20, size=1000, priority=priority)
        return before.delta()[f"sl_{sl}_rx_bytes"] >= 20_000
    wait_for(attempt, f"priority {priority} to take SL {sl}")


@from_the_oldest
@with_providers
def test_each_class_takes_its_service_level_in_both_modes(fabric):
    a, b = with_qos(fabric, "ours", "ours")
    set_classes(a)
    for mode in "connected", "datagram":
        a.set_mode(mode)
        for priority, sl in (URGENT, 1), (BULK, 2), (0, 0):
            assert_takes(a, b, priority, sl)
        if mode == "connected":
            wait_for(lambda: set(levels(a, b)) == set(levels(b, a)) == {(0, 0), (1, 1), (2, 2)},
                     "a connection for each class")
            assert_takes(b, a, URGENT, 0)
    assert not a.stats()["cm_failures"] and not a.stats()["path_failures"]
    assert peer(a, b)["tx_bytes"] > 6 * 20_000


@second_tier
def test_set_up_of_the_manual_works(fabric):
    options, policy = blocks("paths.md", "OpenSM's side")
    assert options == "".join(f"{key} {value}\n" for key, value in QOS_OPTIONS.items())
    fabric.subnet(qos=policy)
    a, b = build(fabric, "ours", "ours")
    fabric.guest.modprobe("sch_mqprio")
    a.run("set -e\n" + blocks("paths.md", "Traffic classes")[0])
    assert_takes(a, b, 6, 1)
    assert_takes(a, b, 5, 0)


def test_sa_is_asked_only_for_the_classes_in_use(fabric):
    a, b = with_qos(fabric, "ours", "ours")
    Flow(a, b, priority=URGENT).wait("rc").finish(lossless=True)
    assert a.stats()["path_queries"] == 1 and levels(a, b) == [(0, 0)]
    set_classes(a)
    assert_takes(a, b, URGENT, 1)
    assert a.stats()["path_queries"] == 2


def test_in_tree_host_gets_a_connection_for_each_class(fabric):
    a, b = with_qos(fabric, "ours", "intree")
    set_classes(a)
    flows = [Flow(a, b, priority=priority) for priority in (0, URGENT, BULK)]
    wait_for(lambda: levels(a, b, "active") == [(0, 0), (1, 1), (2, 2)], "three connections")
    assert_takes(a, b, URGENT, 1)
    traffic.tcp(a, b, b.ipv4, priority=BULK)
    for flow in flows:
        flow.finish(lossless=True)
    assert not a.stats()["cm_failures"]


@second_tier
def test_hosts_that_number_their_classes_differently_share_connections_by_qos_class(fabric):
    a, b = with_qos(fabric, "ours", "ours")
    set_classes(a)
    set_classes(b, "0 2 1")
    assert_takes(a, b, URGENT, 1)
    wait_for(lambda: (1, 1) in levels(b, a), "the connection of QoS class 1")
    assert_takes(b, a, BULK, 1)
    assert (1, 1) not in levels(b, a, "active")
    assert_takes(b, a, URGENT, 2)


@second_tier
def test_each_class_spreads_over_every_path(fabric):
    a, b = with_qos(fabric, "ours", "ours", lmc=2)
    set_classes(a)
    flows = Flows(a, b, priority=URGENT)
    wanted = {(1, b.adapter.lid + offset) for offset in range(4)}
    wait_for(lambda: wanted <= {(row["sl"], row["lid"]) for row in connections(a, b)},
             "the class to have a connection on each path")
    flows.finish()
    heading, *rows = map(str.split, a.run("ipoibctl peers --connections --ip").stdout.splitlines())
    shown = [dict(zip(heading, row, strict=True)) for row in rows]
    assert {(int(row["SL"]), int(row["LID"])) for row in shown if row["QOS-CLASS"] == "1"} == wanted
    assert {(row["IP"], row["GUID"]) for row in shown} == {(b.ipv4, guid(b))}


@second_tier
@pytest.mark.parametrize("mode", ["connected", "datagram"])
def test_class_takes_the_main_path_until_the_sa_answers(fabric, mode):
    a, b = with_qos(fabric, f"ours:{mode}", f"ours:{mode}")
    set_classes(a)
    a.ping(b)
    a.adapter.fault("drop_sa_answer", "all")
    stats, flow = a.stats(), Flow(a, b, priority=URGENT).wait()
    wait_count(stats, "path_failures")
    assert not b.counters()["sl_1_rx_bytes"]
    a.adapter.fault("drop_sa_answer", 0)
    wait_count(b.counters(), "sl_1_rx_bytes", 1000)
    flow.finish(lossless=True)


@also_checked
@without_providers
def test_each_qos_class_has_a_ud_qp_that_recovers_from_errors(fabric):
    a, b = with_qos(fabric, "ours:datagram", "ours:datagram")
    main = qpns(a, "ud")
    set_classes(a, "0 1 1")
    own, = qpns(a, "ud") - main
    flow = Flow(a, b, priority=URGENT)

    def wait_own_qp():
        def sent():
            return {qp["qpn"]: int(qp["sent"]) for qp in qps(a, "ud") if qp["qpn"] not in main}
        before = sent()
        wait_for(lambda: any(count > before.get(qpn, 0) + 2 for qpn, count in sent().items()),
                 "the class's own QP to send")
        flow.wait()

    wait_own_qp()
    a.adapter.fault("send_error_ud", 3)
    wait_fired(a, "send_error_ud")
    wait_own_qp()
    assert own in qpns(a, "ud") and not a.stats()["ud_restarts"]
    a.adapter.fault("qp_error", own)
    wait_for(lambda: own not in qpns(a, "ud"), "the failed QP to be replaced")
    wait_own_qp()
    restart(a)
    wait_own_qp()

    since = fabric.guest.mark()
    a.adapter.fault("fail_create_qp")
    a.set("qos_classes", "0 2")
    assert fabric.guest.log(since, "QoS class 2 shares the UD QP") and qpns(a, "ud") == main
    assert_takes(a, b, URGENT, 2)
    flow.finish()


@second_tier
def test_connections_follow_a_new_policy(fabric):
    a, b = with_qos(fabric, "ours", "ours")
    set_classes(a)
    flow = Flow(a, b, priority=URGENT)
    wait_for(lambda: (1, 1) in levels(a, b), "the class's connection")
    fabric.sm.qos = QOS_POLICY.replace("sl: 1", "sl: 3")
    fabric.sm.restart()
    wait_for(lambda: (1, 3) in levels(a, b) and (1, 1) not in levels(a, b), "the new level")
    flow.wait("rc").finish()


@second_tier
def test_classes_outlast_a_replaced_qdisc_and_end_with_the_last(fabric):
    a, b = with_qos(fabric, "ours", "ours")
    set_classes(a)
    a.run("tc qdisc replace dev ib0 handle 7: root mqprio num_tc 2 map 0 0 0 0 0 1 "
          "queues 1@0 1@0 hw 1")
    assert_takes(a, b, BULK, 1)
    assert_takes(a, b, URGENT, 0)
    a.run("tc qdisc del dev ib0 root")
    assert_takes(a, b, BULK, 0)
    a.run("ethtool -L ib0 combined 2")


@second_tier
def test_unchanged_classes_keep_their_connections(fabric):
    a, b = with_qos(fabric, "ours", "ours")
    set_classes(a)
    flow = Flow(a, b, priority=URGENT)
    wait_for(lambda: (1, 1) in levels(a, b), "the class's connection")
    kept = qpns(a)
    a.set("qos_classes", "0,1,2")
    flow.wait("rc").finish()
    assert kept <= qpns(a)


def test_settings_are_taken_as_typed_or_refused_with_the_cause(fabric):
    host = idle_host(fabric)
    fabric.guest.modprobe("sch_mqprio")
    assert host.get("qos_classes") == "0"
    for typed, shown in (" 0, 0x10\t4095\r\n", "0 16 4095"), ("7 " * 16, " ".join("7" * 16)):
        host.set("qos_classes", typed)
        assert host.get("qos_classes") == shown
    host.set("qos_classes", "0 1")
    since = fabric.guest.mark()
    for typed in "0 4096", "1 two", "-1", "1 " * 17, "\n", "1 " * 200:
        with pytest.raises(OSError) as refusal:
            host.set("qos_classes", typed)
        assert refusal.value.errno == errno.EINVAL and host.get("qos_classes") == "0 1"
    assert fabric.guest.log(since, "qos_classes takes a number from 0 to 4095")

    host.run("ethtool -L ib0 combined 4")
    for words, cause in (("queues 2@0 3@2 hw 1", "class 1 needs queues from 0 to 3"),
                         ("queues 2@0 2@2 hw 1 mode channel", "takes no mode")):
        command = f"tc qdisc add dev ib0 root mqprio num_tc 2 map 0 1 0 0 0 0 0 0 {words}"
        assert host.run(command, check=False).returncode and fabric.guest.log(since, cause)
    host.run(f"tc qdisc add dev ib0 {MQPRIO}")
    assert "queues:(0:0) (1:1) (2:3)" in host.run("tc qdisc show dev ib0").stdout
    assert host.get("qos_classes") == "0 1 0"
    assert_refused(host, "ethtool -L ib0 combined 1", "busy")
    assert fabric.guest.log(since, "delete that qdisc first")
