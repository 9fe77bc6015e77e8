# SPDX-License-Identifier: GPL-2.0
"""The simulator's model of hfi1's netdev: the in-tree driver works on it, and misuse is seen."""

import errno
from contextlib import contextmanager, suppress

import pytest

from admin import (CHILD, PARTITIONS, PKEY, add_child, assert_child_has_its_own_netdev,
                   interfaces_of, start)
from marks import (checked_in_full, every_kernel, others_in_full, second_tier, without_providers,
                   without_rdmavt)
from tests.bed.vm import traffic, wait_for
from violations import take_violations, violations

pytestmark = [without_providers, without_rdmavt]


def refusal(action, *arguments):
    with pytest.raises(OSError) as raised:
        action(*arguments)
    return raised.value.errno


@every_kernel
def test_in_tree_driver_carries_traffic(fabric):
    a, b = fabric.hosts("intree", "intree", flavour="hfi1")
    a.ping(b)
    sender, receiver = a.counters(), b.counters()
    traffic.tcp(a, b, b.ipv4, size=1 << 18)
    traffic.tcp(a, b, b.ipv6, size=1 << 18)
    sent, received = sender.delta(), receiver.delta()
    assert sent["netdev_tx"] and not sent["signalled_sends"]
    assert received["netdev_rx"] >= received["ud_rx_tcp"] > 128
    assert not sent["lso_sends"] and not sent["csum_tx"]

    member = traffic.join(a, b, "239.1.2.3")
    member.stop(check=False)
    qp, = b.adapter.table("qps")
    assert {group["qpn"] for group in b.adapter.table("groups")} == {qp["qpn"]}
    assert b.get("address").replace(":", "")[2:8] == f"{int(qp['qpn']):06x}"

    b.down()
    assert b.adapter.table("qps")[0]["state"] == "RESET"
    fabric.bring_up(b)
    a.set_mtu(1400)
    a.wait_carrier()
    traffic.tcp(a, b, b.ipv4, size=1 << 16)
    assert b.counters()["netdev_opens"] == 2
    b.adapter.unplug()
    assert not b.interfaces()


@others_in_full
def test_it_has_connected_mode_and_verbs_multicast_beside_it(fabric):
    a, b = fabric.hosts("intree", "intree", flavour="hfi1", mode="connected")
    assert a.get("address").startswith("80:81:")
    a.ping(b)
    before = b.counters()
    traffic.tcp(a, b, b.ipv4, size=1 << 18)
    assert before.delta()["rc_rx_bytes"] > 1 << 18
    counted = b.counters()
    assert counted["multicast_rx"]
    assert counted["netdev_rx"] == counted["ud_rx_messages"] - counted["multicast_rx"]
    assert a.counters()["netdev_rx"]


@second_tier
def test_it_can_leave_the_qkey_of_the_qp_alone(fabric):
    a, b = fabric.hosts("intree", "intree", flavour="hfi1", adapter={"qp_qkey": "kept"})
    a.ping(b, wait=0.1, check=False)
    wait_for(lambda: b.counters()["drop_qkey"], "the ARP request to be dropped")
    assert not b.counters()["ud_rx_messages"]


@others_in_full
def test_in_tree_driver_has_children(fabric):
    fabric.subnet(PARTITIONS)
    a, b = fabric.hosts("intree", "intree", flavour="hfi1", adapter={"mtu": 2048})
    add = f"ip link add link ib0 name {CHILD} type ipoib pkey {PKEY:#x}"
    add_child(a, "198.51.100.1/24")
    b.run(add)
    start(b, CHILD, "198.51.100.2/24")
    assert_child_has_its_own_netdev(a, b, "198.51.100.2")


@checked_in_full
def test_faults_reach_the_fast_path(fabric):
    a, b = fabric.hosts("intree", "intree", flavour="hfi1")
    stream = traffic.Stream(a, b, b.ipv4)
    before = a.counters()
    for fault in "drop_ud", "send_error_ud", "fail_post_send":
        a.adapter.fault(fault)
        wait_for(lambda: fabric.guest.read(f"{a.adapter.debugfs}/{fault}") == "0", fault)
    a.adapter.fault("rate", 100)
    stream.wait_progress()
    a.adapter.fault("clear_faults")
    stream.finish()
    counted = before.delta()
    assert (counted["drop_fault"], counted["send_errors"]) == (1, 1)

    a.adapter.fault("qp_error", "ud")
    assert a.adapter.table("qps")[0]["state"] == "ERR"
    a.down()
    a.adapter.fault("fail_netdev_open")
    assert refusal(a.up)
    fabric.bring_up(a)
    a.ping(b)

    a.adapter.fault("stall")
    a.ping(b, wait=0.1, check=False)
    assert a.counters()["pending_sends"]
    a.adapter.unplug()


@second_tier
@checked_in_full
def test_a_new_pkey_reopens_the_netdev(fabric):
    a, = fabric.hosts("intree", flavour="hfi1")
    assert a.counters()["netdev_opens"] == 1
    a.adapter.fault("pkey", f"0 {PKEY:#x}")
    wait_for(lambda: a.counters()["netdev_opens"] > 1, "the netdev to be opened again")


@second_tier
@checked_in_full
@pytest.mark.parametrize("step", ["params", "setup", "init"])
def test_an_adapter_can_refuse_its_netdev(fabric, step):
    fabric.use("intree")
    adapter = fabric.plug("hfi1", netdev_fails=step)
    assert not interfaces_of(fabric.guest, adapter.guid)
    assert not adapter.counters()["live_netdev"]


def idle_adapter(fabric, **options):
    fabric.use("none")
    fabric.subnet()
    adapter = fabric.plug("hfi1", mtu=2048, **options)
    adapter.wait_active()
    return adapter


@contextmanager
def ulp(adapter):
    """Gives a function that takes steps of tests/kmod/misuse_netdev, or sets "!fault=value"."""
    def take(steps):
        for step in steps.split():
            if step.startswith("!"):
                adapter.fault(*step[1:].split("="))
            else:
                adapter.guest.write("/sys/module/misuse_netdev/parameters/step", step)

    adapter.guest.load("misuse_netdev", device=adapter.name)
    try:
        yield take
    finally:
        adapter.fault("clear_faults")
        adapter.guest.rmmod("misuse_netdev")


MADE = "alloc setup register"
OPEN = f"{MADE} set_id=0 open attach"
# The steps that are right, the one that is wrong, and what is said of it.
MISUSES = [
    (MADE, "send", "send while closed"),
    (f"{OPEN} send stop", "send", "send while closed"),
    (f"{OPEN} !stall=1 fill", "send", "send on stopped queue 0"),
    (OPEN, "unlocked", "send without the lock of queue 0"),
    (OPEN, "beyond", "send beyond the real queue count"),
    (OPEN, "nowhere", "no AH"),
    (f"{OPEN} more send more", "stop", "doorbell of queue 0 left unrung"),
    (f"{OPEN} send=full", "send=long", "frame of 2049 bytes exceeds the MTU of 2048"),
    (f"{OPEN} send=page", "send=list", "offload that was not offered: frag_list"),
    (OPEN, "send=stub", "frame without a header"),
    (MADE, "open", "open before set_id"),
    ("alloc setup set_id=0", "open", "open before ndo_init"),
    (OPEN, "open", "open while open"),
    (MADE, "init", "ndo_init run twice"),
    (f"{MADE} set_id=31", "set_id=0xffff", "no P_Key index"),
    (f"{MADE} set_id=0 open", "unregister", "ndo_uninit while open"),
    (f"{MADE} unregister destroy", "destroy", "destructor run twice"),
    ("alloc setup init", "destroy", "destructor run before ndo_uninit"),
    ("alloc=small", "setup", "private area too small"),
    ("alloc scribble", "setup", "private area written before the setup"),
    ("alloc setup scribble", "register", "private area overwritten"),
    (OPEN, "send=tcp_sum", "not offered: checksum"),
    (OPEN, "send=tso", "not offered: segmentation"),
    ("alloc=bare", "setup", "no operations to wrap"),
    (f"{MADE} set_id=0", "open=reset", "the address names no UD QP out of RESET"),
    (f"{MADE} set_id=0 open", "destroy_qp", "destroyed while its netdev is open"),
]


@others_in_full
@pytest.mark.parametrize("right, wrong, text", [
    pytest.param(*misuse, id=f"{misuse[0].split()[-1]}-{misuse[1]}") for misuse in MISUSES])
def test_misuse_is_reported(shared, right, wrong, text):
    adapter = shared(idle_adapter)
    with ulp(adapter) as take:
        take(right)
        assert not violations(adapter.guest)
        # Some are refused too.
        with suppress(OSError):
            take(wrong)
    violation, = take_violations(adapter.guest)
    assert text in violation


@checked_in_full
def test_a_doorbell_waits_for_the_last_packet_and_is_missed(shared):
    adapter = shared(idle_adapter)
    with ulp(adapter) as take:
        take(OPEN)
        before = adapter.counters()
        take("more more send")
        wait_for(lambda: before.delta()["netdev_rx"] == 3, "the burst")
        assert before.delta()["doorbells"] == 1
        take("more")
        violation, = take_violations(adapter.guest)
        assert "doorbell of queue 0 left unrung" in violation


@checked_in_full
def test_a_full_ring_stops_its_queue_until_it_drains(shared):
    adapter = shared(idle_adapter)

    def running():
        with suppress(OSError):
            take("running")
            return True

    with ulp(adapter) as take:
        take(f"{OPEN} !stall=1 send")
        assert running()
        take("fill")
        assert adapter.counters()["pending_sends"] == 16 and not running()
        take("!stall=0")
        wait_for(running, "the queue to wake")
        take("!stall=1 fill stop")
        assert not adapter.counters()["pending_sends"]
        take("open running")


def sent_to_self(adapter, take, steps):
    """The counters' growth, once the send has been executed."""
    before = adapter.counters()
    take(steps)
    wait_for(lambda: before.delta()["netdev_tx"], "the send")
    return before.delta()


@second_tier
def test_the_steps_of_making_a_netdev_can_fail(shared):
    adapter = shared(idle_adapter)
    with ulp(adapter) as take:
        for fault, step in ("params", "alloc"), ("setup", "setup"), ("init", "register"):
            assert refusal(take, f"!fail_netdev_{fault}=1 {step}") == errno.ENOMEM
            take(step)


@second_tier
def test_it_can_drop_long_frames_without_a_report(fabric):
    adapter = idle_adapter(fabric, oversize="drop")
    with ulp(adapter) as take:
        assert sent_to_self(adapter, take, f"{OPEN} send=long send")["ud_tx_bytes"] == 100
        assert fabric.guest.read("/sys/class/net/misuse0/statistics/tx_errors") == "1"


@checked_in_full
def test_a_destructor_that_never_ran_is_reported_at_removal(fabric):
    adapter = idle_adapter(fabric)
    with ulp(adapter) as take:
        take("alloc setup forget")
    adapter.unplug()
    assert take_violations(fabric.guest) == [f"{adapter.name}: leaked 1 netdev at removal"]
