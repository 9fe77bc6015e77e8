# SPDX-License-Identifier: GPL-2.0
"""The model of a ConnectX: the kernel's own drivers work on it, and it notices what it should."""

import errno

import pytest

from admin import CHILD, PARTITIONS, PKEY, assert_child_has_its_own_netdev, show, start
from marks import (checked_in_full, from_the_oldest, others_in_full, second_tier, without_providers,
                   without_rdmavt)
from recovery import wait_count
from tests.bed.vm import traffic
from tests.bed.vm.opensm import SubnetManager
from violations import misuse, violation_of

pytestmark = [without_providers, without_rdmavt]
CREATE_SQ = 0x904


@from_the_oldest
def test_in_tree_driver_works_on_mlx5s_path_and_on_its_verbs(fabric):
    a, = fabric.hosts("intree", flavour="mlx5")
    b, = fabric.hosts("intree", flavour="mlx5", adapter={"enhanced": 0})
    c, = fabric.hosts("intree", flavour="nocsum", mode="connected")
    for source, sink in (a, b), (b, a):
        sent, received = source.counters(), sink.counters()
        traffic.tcp(source, sink, sink.ipv4, size=1 << 18)
        traffic.tcp(source, sink, sink.ipv6, size=1 << 18)
        assert sent.delta()["lso_sends"] and received.delta()["csum_rx"] > 128
        traffic.join(source, sink, "239.1.2.3").stop(check=False)
    assert a.counters()["netdev_tx"] and a.counters()["netdev_rx"] > 128
    assert not b.counters()["live_netdev"]
    with pytest.raises(OSError) as refusal:
        a.set_mode("connected")
    assert refusal.value.errno == errno.EINVAL

    b.set_mode("connected")
    for source, sink in (b, c), (c, b):
        before = sink.counters()
        traffic.tcp(source, sink, sink.ipv4, size=1 << 18)
        assert before.delta()["rc_rx_bytes"] > 1 << 18


@second_tier
def test_opensm_runs_on_it(fabric):
    fabric.use("intree")
    adapter = fabric.plug("mlx5", mtu=4096, owner="ib_ipoib")
    fabric.sm.stop()
    manager = SubnetManager(adapter)
    manager.start()
    try:
        manager.wait_master()
        a, b = fabric.hosts("intree", "intree")
        assert int(a.read(f"{a.adapter.port}/sm_lid"), 16) == adapter.lid
        a.ping(b)
    finally:
        manager.stop()


@others_in_full
def test_in_tree_driver_has_children(fabric):
    fabric.subnet(PARTITIONS)
    a, b = fabric.hosts("intree", "intree", flavour="mlx5")
    for number, host in enumerate((a, b), 1):
        host.run(f"ip link add link ib0 name {CHILD} type ipoib pkey {PKEY:#x}")
        start(host, CHILD, f"198.51.100.{number}/24")
    assert_child_has_its_own_netdev(a, b, "198.51.100.2")


@second_tier
def test_packets_are_steered_by_hash_and_by_rule_and_dropped_above_the_mtu(fabric):
    a, b = fabric.hosts("intree", "intree", flavour="mlx5")

    def queues_used():
        before = b.counters()
        for _ in range(24):
            traffic.udp(a, b, b.ipv4, count=4)
        return [before.delta()[f"netdev_rx_{queue}"] >= 4 for queue in range(2)]

    a.ping(b)
    assert queues_used() == [True, True]
    b.run("ethtool -N ib0 flow-type udp4 action 1 loc 1")
    assert queues_used() == [False, True]

    b.set_mtu(1000)
    b.wait_carrier()
    before = b.counters()
    a.ping(b, size=2000, wait=0.1, check=False)
    wait_count(before, "drop_too_long")


@checked_in_full
def test_mlx5_repairs_a_send_queue_that_has_failed(fabric):
    a, b = fabric.hosts("intree", "intree", flavour="mlx5")
    stream, stats = traffic.Stream(a, b, b.ipv4, gap_us=5000), a.stats()
    a.adapter.fault("send_error_ud")
    wait_count(stats, "tx_recover")
    stream.wait_progress()
    stream.finish()


@second_tier
def test_one_command_can_be_refused_or_stalled(fabric):
    a, = fabric.hosts("intree", flavour="mlx5", up=False)
    a.adapter.wait_active()
    for switch, value in ("only_command", CREATE_SQ), ("spare_commands", 1), ("refuse_command", 1):
        a.adapter.fault(switch, value)
    before = a.counters()
    with pytest.raises(OSError):
        a.up()
    assert before.delta()["commands_refused"] == 1

    a.adapter.fault("stall_commands")
    opening = a.start("ip link set ib0 up")
    wait_count(before, "commands_stalled")
    assert opening.running
    a.adapter.fault("clear_faults")
    opening.wait()
    a.wait_carrier()
    assert show(a, "-i")["driver"] == "mlx5_core[ib_ipoib]"


def idle_connectx(fabric):
    fabric.use("none")
    fabric.subnet()
    adapter = fabric.plug("mlx5")
    adapter.wait_active()
    return adapter


@pytest.mark.parametrize("kind, text", [("unknown_lkey", "bad lkey"), ("mtu", "exceeds the MTU"),
                                        ("cq", "CQ overflow"),
                                        ("attached", "destroyed while attached")])
def test_misuse_is_reported(shared, kind, text):
    adapter = shared(idle_connectx)
    assert text in violation_of(adapter, kind)


@second_tier
def test_objects_that_are_left_at_teardown_are_reported(fabric, harness):
    adapter = idle_connectx(fabric)
    misuse(adapter, "good_rc")
    adapter.unplug()
    left = {line.split()[-5] for line in fabric.guest.take_reports() if "left at teardown" in line}
    # What has outlived mlx5's adapter cannot be destroyed.
    harness.power_off()
    harness.begin("a new guest", shares=False)
    assert left >= {"qp", "cq", "pd", "mkey"}
