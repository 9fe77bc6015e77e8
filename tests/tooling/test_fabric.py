# SPDX-License-Identifier: GPL-2.0
"""The simulator itself: the in-tree driver works on it, and it notices what it should."""

import errno

import pytest

from marks import on, second_tier, stock_kernels, without_providers, without_rdmavt
from recovery import Flow, build, move_to_new_lids, qpns
from tests.bed.vm import CONFIGS, PROVIDERS, Fabric, Guest, traffic, wait_for
from tests.bed.vm.adapter import SIMULATOR
from tests.bed.vm.fabric import FLAVOURS
from violations import misuse, take_violations, violation_of

pytestmark = [without_providers, without_rdmavt]
both_verbs = on("6.12", "6.12+rdmavt")
IN_TREE_MARKS = {"mlx": stock_kernels, "hfi": [both_verbs, second_tier]}


# With few SGEs, DMA debugging finds a bug in the in-tree driver.
@pytest.mark.parametrize("flavour", [
    pytest.param(name, marks=IN_TREE_MARKS.get(name, second_tier))
    for name in FLAVOURS if name not in PROVIDERS])
def test_in_tree_driver_works_in_both_modes(fabric, flavour):
    a, b = hosts = fabric.hosts("intree", "intree", flavour=flavour)
    if flavour == "nolso":
        # The in-tree driver trusts the checksum flag that such an adapter ignores.
        for host in hosts:
            host.run("ethtool -K ib0 tx off")
    for mode, used, unused in ("datagram", "ud", "rc"), ("connected", "rc", "ud"):
        for host in hosts:
            host.set_mode(mode)
            host.run("ip neigh flush dev ib0")
        a.ping(b)
        before = b.counters()
        traffic.tcp(a, b, b.ipv4)
        traffic.tcp(a, b, b.ipv6)
        counted = before.delta()
        assert counted[f"{used}_rx_bytes"] > 2 << 20
        assert counted[f"{used}_rx_tcp"] and not counted[f"{unused}_rx_tcp"]
    assert bool(a.counters()["lso_sends"]) == (flavour == "mlx")
    assert a.counters()["passive_tx"] == 0


def idle_adapter(fabric, flavour="nocsum"):
    fabric.subnet()
    adapter = fabric.plug(flavour, **{} if flavour == "mlx5" else {"dma": "virt"})
    adapter.wait_active()
    return adapter


@pytest.fixture
def adapter(shared):
    adapter = shared(idle_adapter)
    yield adapter
    adapter.fault("clear_faults")


@on("6.12", "debug")
@pytest.mark.parametrize("kind, text", {
    "transition": "illegal transition RTS to RTR",
    "mask": "illegal transition RESET to INIT",
    "early_send": "send posted before RTS",
    "early_receive": "receive posted in RESET",
    "unsignalled": "send queue overflow",
    "receives": "receive queue overflow",
    "cq": "CQ overflow",
    "sges": "too many SGEs",
    "lkey": "bad lkey",
    "mtu": "exceeds the MTU",
    "pd": "PD destroyed while in use",
    "ah": "AH destroyed while in use",
    "attached": "destroyed while attached",
}.items())
def test_misuse_is_reported(adapter, kind, text):
    adapter.fault("stall", int(kind == "ah"))
    assert text in violation_of(adapter, kind)


@on("6.12+iommu")
@pytest.mark.parametrize("request_kind", ["send", "receive"])
def test_buffer_that_is_unmapped_while_posted_is_reported(fabric, request_kind):
    fabric.use("none")
    fabric.subnet()
    adapter = fabric.plug("nocsum")
    adapter.wait_active()
    adapter.fault("stall", int(request_kind == "send"))
    misuse(adapter, f"unmapped_{request_kind}")
    try:
        adapter.fault("stall", 0)
        violation, = take_violations(adapter.guest)
    finally:
        adapter.guest.rmmod("misuse")
    assert f"buffer of a {request_kind} was unmapped while posted" in violation


@pytest.mark.parametrize("flavour", [pytest.param("nocsum", marks=both_verbs),
                                     pytest.param("mlx5", marks=second_tier)])
@pytest.mark.parametrize("kind, fault, expected", [
    ("good_ud", None, {"ud_rx_messages": 1}),
    ("good_uc", None, {"uc_rx_messages": 1}),
    ("good_rc", "drop_rc", {"rc_rx_messages": 1, "retransmits": 1}),
    ("good_rc", "rnr", {"rc_rx_messages": 1, "rnr_naks_received": 1}),
    ("qkey", None, {"ud_rx_messages": 0, "drop_qkey": 1}),
    ("pkey", None, {"ud_rx_messages": 0, "drop_pkey": 1}),
    ("rnr", None, {"rnr_naks_received": 3, "send_errors": 1}),
    ("retry", "no_ack", {"retransmits": 3, "send_errors": 1}),
])
def test_transport_rules_hold(fabric, flavour, kind, fault, expected):
    fabric.use("none")
    adapter = idle_adapter(fabric, flavour)
    if fault:
        adapter.fault(fault)
    misuse(adapter, kind)
    adapter.guest.rmmod("misuse")
    counted = adapter.counters()
    assert {name: counted[name] for name in expected} == expected


@pytest.mark.parametrize("flavour, count", [
    ("nocsum", 0), pytest.param("hfi", 1, marks=both_verbs)])
@pytest.mark.parametrize("kind, counter", [("reset", "ud_rx_messages"), ("mlid", "live_mcast")])
def test_hfi_flavour_keeps_what_rdmavt_keeps(fabric, flavour, count, kind, counter):
    fabric.use("none")
    adapter = idle_adapter(fabric, flavour)
    misuse(adapter, kind)
    counted = adapter.counters()
    adapter.guest.rmmod("misuse")
    assert counted[counter] == count


@second_tier
@pytest.mark.parametrize("flavour, events", [("mlx", 1), ("hfi", 0)])
def test_failed_send_raises_last_wqe_unless_on_the_hfi_flavour(fabric, flavour, events):
    a, b = build(fabric, "ours", "ours", flavour=flavour)
    flow = Flow(a, b).wait("rc")
    old, before = qpns(a), a.counters()
    # This strikes only if there is an event to withhold.
    a.adapter.fault("drop_last_wqe")
    a.adapter.fault("send_error_rc")
    wait_for(lambda: old - qpns(a), "the QP to go")
    assert before.delta()["faults_fired"] == 1 + events
    flow.finish()


def test_leaks_are_reported_at_removal(fabric):
    adapter = idle_adapter(fabric)
    misuse(adapter, "good_rc")
    adapter.unplug()
    fabric.guest.rmmod("misuse")
    assert set(take_violations(fabric.guest)) == {
        f"{adapter.name}: leaked 1 {kind} at removal" for kind in ("qp_rc", "pd", "cq", "ah", "mr")}
    adapter.plug()
    assert fabric.guest.exists(f"/sys/class/infiniband/{adapter.name}")


@on("6.12+rdmavt")
def test_leaks_and_a_full_cq_are_reported_on_rdmavt():
    """In a guest of its own: what has outlived rdmavt's adapter cannot be destroyed."""
    with Guest(CONFIGS["6.12+rdmavt"]) as guest:
        adapter = idle_adapter(Fabric(guest))
        misuse(adapter, "cq")
        assert "CQ is full" in wait_for(guest.take_reports, "a report")[0]
        adapter.unplug()
        assert set(take_violations(guest)) == {f"{adapter.name}: leaked 1 {kind} at removal"
                                               for kind in ("qp_ud", "pd", "cq", "ah")}


@on("6.12", "7.3", "debug", "debug+rdmavt", full=["6.1"])
def test_removal_waits_for_the_cores_mad_handler(fabric):
    """One request is being handled when the removal starts, and the next when the QPs go."""
    fabric.use("none")
    adapter = idle_adapter(fabric)
    since = fabric.guest.mark()
    # Else the removal would wait for this instead.
    wait_for(lambda: adapter.counters()["sa_answer"], "the core's first SA query to be answered")
    with fabric.sm.paused():
        adapter.fault("delay_sma", 1000)
        before = adapter.counters()
        fabric.guest.start(f"smpquery -C sim0 -t 200 -D nodeinfo 0,1,{adapter.number + 1}")
        wait_for(lambda: before.delta()["sma_request"], "a request to reach the agent")
        adapter.unplug()
    fabric.guest.check()
    assert not fabric.guest.log(since, "Unable to find port agent")


@pytest.mark.parametrize("text, error", [
    ("64", errno.EINVAL), ("63 srq=2", errno.EINVAL), ("63 speed=1", errno.EINVAL),
    ("63 dma=iommu", errno.ENODEV), ("0", errno.EEXIST), ("63 verbs=rdmavt", errno.EOPNOTSUPP),
    ("63 verbs=rdmavt csum=1", errno.EINVAL), ("63 verbs=connectx srq=0", errno.EINVAL)])
def test_bad_adapter_is_refused(fabric, text, error):
    with pytest.raises(OSError) as refusal:
        fabric.guest.write(f"{SIMULATOR}/add", text)
    assert refusal.value.errno == error
    assert not fabric.guest.exists(f"{SIMULATOR}/sim63")


def reaches(a, b):
    wait_for(lambda: a.ping(b, wait=1, check=False).stdout.count(" 0% packet loss"),
             f"{a.name} to reach {b.name}")


@second_tier
def test_subnet_follows_a_cable_pull_a_handover_and_a_new_lid(fabric):
    a, b = fabric.hosts("intree", "intree")
    b.adapter.fault("link", "down")
    b.wait_carrier(present=False)
    b.adapter.fault("link", "up")
    b.wait_carrier()
    reaches(a, b)

    lid, = move_to_new_lids(fabric, b)
    second = fabric.second_sm(sm_priority=5)
    second.wait_master()
    assert int(fabric.guest.read(f"{a.adapter.port}/sm_lid"), 16) == second.adapter.lid
    assert b.adapter.lid == lid
    reaches(a, b)
