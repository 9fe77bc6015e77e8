# SPDX-License-Identifier: GPL-2.0
"""The simulator's accelerated netdevs: the in-tree driver works on them, and misuse is noticed."""

import errno
from contextlib import contextmanager, suppress

import pytest

from admin import CHILD, PARTITIONS, PKEY, add_child, interfaces_of, start
from marks import (checked_in_full, every_kernel, others_in_full, second_tier, stock_kernels,
                   without_providers, without_rdmavt)
from tools.vm import traffic, wait_for
from tools.vm.adapter import SIMULATOR

pytestmark = [without_providers, without_rdmavt]
both_kinds = pytest.mark.parametrize("flavour", ["mlx5", "hfi1"])


def refusal(action, *arguments):
    with pytest.raises(OSError) as raised:
        action(*arguments)
    return raised.value.errno


def busy_queues(counted, direction):
    return [queue for queue in range(16) if counted[f"netdev_{direction}_{queue}"]]


@every_kernel
@both_kinds
def test_in_tree_driver_carries_traffic(fabric, flavour):
    a, b = fabric.hosts("intree", "intree", flavour=flavour)
    a.ping(b)
    sender, receiver = a.counters(), b.counters()
    traffic.tcp(a, b, b.ipv4, size=1 << 18)
    traffic.tcp(a, b, b.ipv6, size=1 << 18)
    sent, received = sender.delta(), receiver.delta()
    assert sent["netdev_tx"] and not sent["signalled_sends"]
    assert received["netdev_rx"] >= received["ud_rx_tcp"] > 128
    assert bool(sent["lso_sends"]) == bool(sent["csum_tx"]) == (flavour == "mlx5")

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
def test_mlx5_offers_no_connected_mode_and_receives_up_to_its_mtu(fabric):
    a, b = fabric.hosts("intree", "intree", flavour="mlx5")
    assert a.get("address").startswith("00:")
    assert refusal(a.set_mode, "connected") == errno.EINVAL

    b.set_mtu(1500)
    b.wait_carrier()
    a.ping(b, size=1500 - 28)
    before = b.counters()
    a.ping(b, size=1500 - 27, wait=0.1, check=False)
    wait_for(lambda: before.delta()["drop_too_long"], "the long packet to be dropped")

    b.adapter.fault("fail_netdev_mtu")
    assert refusal(b.set_mtu, 1600) == errno.ENOMEM
    assert b.get("mtu") == "1500"


@others_in_full
def test_hfi1_has_connected_mode_and_verbs_multicast_beside_it(fabric):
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
def test_hfi1_can_leave_the_qkey_of_the_qp_alone(fabric):
    a, b = fabric.hosts("intree", "intree", flavour="hfi1", adapter={"qp_qkey": "kept"})
    a.ping(b, wait=0.1, check=False)
    wait_for(lambda: b.counters()["drop_qkey"], "the ARP request to be dropped")
    assert not b.counters()["ud_rx_messages"]


@others_in_full
@both_kinds
def test_in_tree_driver_has_children(fabric, flavour):
    fabric.subnet(PARTITIONS)
    a, b = fabric.hosts("intree", "intree", flavour=flavour, adapter={"mtu": 2048})
    add = f"ip link add link ib0 name {CHILD} type ipoib pkey {PKEY:#x}"
    if flavour == "mlx5":
        # Such a child gets a queue for each CPU, and needs as many as its parent uses.
        assert b.run(add, check=False).returncode
        b.run("ethtool -L ib0 combined 2")
        # A child from sysfs starts in the first namespace, and looks for its parent there.
        a.run("ip link set ib0 netns 1 name parent")
        fabric.guest.write("/sys/class/net/parent/create_child", f"{PKEY:#x}")
        a.take(fabric.guest, f"parent.{PKEY:04x}", CHILD)
        a.take(fabric.guest, "parent")
        fabric.bring_up(a)
        start(a, CHILD, "198.51.100.1/24")
    else:
        add_child(a, "198.51.100.1/24")
    b.run(add)
    start(b, CHILD, "198.51.100.2/24")
    traffic.tcp(a, b, "198.51.100.2", size=1 << 17)
    child, = [qp for qp in b.adapter.table("qps") if qp["pkey"] == f"{PKEY:#x}"]
    assert int(child["received"]) > 64 and b.counters()["live_netdev"] == 2
    if flavour == "mlx5":
        assert b.run("ethtool -L ib0 combined 1", check=False).returncode
        assert b.run(f"ethtool -g {CHILD}", check=False).returncode
    b.run(f"ip link del {CHILD}")
    assert b.counters()["live_netdev"] == 1


@checked_in_full
@both_kinds
def test_faults_reach_the_fast_path(fabric, flavour):
    a, b = fabric.hosts("intree", "intree", flavour=flavour)
    stream = traffic.Stream(a, b, b.ipv4)
    before = a.counters()
    for fault in "drop_ud", "send_error_ud", "fail_post_send":
        a.adapter.fault(fault)
        wait_for(lambda: fabric.guest.read(f"{a.adapter.debugfs}/{fault}") == "0", fault)
    a.adapter.fault("rate", 100)
    stream.wait_progress()
    if flavour == "mlx5":
        for host in a, b:
            host.run("ethtool -L ib0 combined 2 && ethtool -G ib0 tx 64")
        stream.wait_progress()
    a.adapter.fault("clear_faults")
    stream.finish()
    counted = before.delta()
    assert (counted["drop_fault"], counted["send_errors"]) == (1, 1)

    a.adapter.fault("qp_error", "ud")
    assert a.adapter.table("qps")[0]["state"] == {"mlx5": "RTS", "hfi1": "ERR"}[flavour]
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
@both_kinds
def test_a_new_pkey_reopens_the_netdev(fabric, flavour):
    a, = fabric.hosts("intree", flavour=flavour)
    assert a.counters()["netdev_opens"] == 1
    a.adapter.fault("pkey", f"0 {PKEY:#x}")
    wait_for(lambda: a.counters()["netdev_opens"] > 1, "the netdev to be opened again")


@second_tier
@checked_in_full
@both_kinds
@pytest.mark.parametrize("step", ["params", "setup", "init"])
def test_an_adapter_can_refuse_its_netdev(fabric, flavour, step):
    fabric.use("intree")
    adapter = fabric.plug(flavour, netdev_fails=step)
    assert not interfaces_of(fabric.guest, adapter.guid)
    assert not adapter.counters()["live_netdev"]


def settings(host, option):
    """What ethtool shows. Where it shows maxima first, the current value wins."""
    rows = (line.partition(":") for line in host.run(f"ethtool {option} ib0").stdout.splitlines())
    return {name.strip(): value.strip() for name, _, value in rows}


@others_in_full
def test_mlx5_has_ethtool_operations_of_its_own(fabric):
    a, b = fabric.hosts("intree", "intree", flavour="mlx5")
    a.ping(b)
    for _ in range(8):
        traffic.udp(a, b, b.ipv4)
    assert len(busy_queues(b.counters(), "rx")) > 1
    assert b.stats()["rx_csum_complete"] >= 8 and "rx11_packets" in b.stats()
    assert int(b.get("statistics/rx_packets")) >= 8

    changes = int(b.get("carrier_changes"))
    b.run("ethtool -L ib0 combined 3 && ethtool -G ib0 tx 100 && ethtool -C ib0 rx-usecs 20")
    assert int(b.get("carrier_changes")) == changes + 4
    assert settings(b, "-l")["Combined"] == "3" and settings(b, "-g")["TX"] == "128"
    assert settings(b, "-c")["rx-usecs"] == "20"
    assert settings(b, "-i")["driver"] == "ibsim[ib_ipoib]"
    assert "3 RX rings" in b.run("ethtool -n ib0", check=False).stdout
    assert "rx2_packets" in b.stats() and "rx3_packets" not in b.stats()
    assert len(b.glob("/sys/class/net/ib0/queues/tx-*")) == 3

    b.wait_carrier()
    b.run("ethtool -K ib0 rx off")
    before = b.stats()
    a.ping(b)
    counted = before.delta()
    assert counted["rx_packets"] and not counted["rx_csum_complete"]


STAMPS = """
import ctypes, fcntl, select, socket, struct, sys
SIOCSHWTSTAMP, SIOCGHWTSTAMP, SO_TIMESTAMPING, TX_RX_RAW, PTP_V2_EVENT = 0x89b0, 0x89b1, 37, 69, 12
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP)
for request, values in (SIOCSHWTSTAMP, (0, 1, PTP_V2_EVENT)), (SIOCGHWTSTAMP, (0, 0, 0)):
    config = (ctypes.c_int * 3)(*values)
    fcntl.ioctl(s, request, struct.pack("16sP16x", b"ib0", ctypes.addressof(config)))
print(*config)
s.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPING, TX_RX_RAW)
s.sendto(bytes([8]) + bytes(7), (sys.argv[1], 0))
for flags in 0, socket.MSG_ERRQUEUE:
    select.select([s], [], [])
    print(*(struct.unpack("6q", data)[4] > 0 for _, kind, data in s.recvmsg(99, 999, flags)[1]
            if kind == SO_TIMESTAMPING))
"""


@second_tier
@stock_kernels
@pytest.mark.parametrize("driver", ["intree", "ours"])
def test_mlx5_stamps_packets(fabric, driver):
    a, b = fabric.hosts(driver, "intree", flavour="mlx5")
    a.ping(b)
    assert "hardware-receive" in a.run("ethtool -T ib0").stdout
    a.sysctl("net.ipv4.ping_group_range", "0 0")
    printed = a.run(["/usr/bin/python3", "-ISc", STAMPS, b.ipv4]).stdout
    assert printed.splitlines() == ["0 1 1", "True", "True"]


def idle_adapter(fabric, flavour, **options):
    fabric.use("none")
    fabric.subnet()
    adapter = fabric.plug(flavour, mtu=2048, **options)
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


def violations(guest):
    return guest.read(f"{SIMULATOR}/violations").splitlines()[1:]


def take_violations(guest):
    texts = wait_for(lambda: violations(guest), "a violation")
    guest.write(f"{SIMULATOR}/violations", 0)
    reports = guest.take_reports()
    assert all(any(text in report for report in reports) for text in texts)
    assert not [report for report in reports if "WARNING:" in report or "BUG:" in report]
    return texts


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
]
MISUSES_OF = {"mlx5": [
    (f"{OPEN} !stall=1 fill wake", "send", "send on stopped queue 0"),
    (f"{OPEN} send=tso", "send=long_tso", "frame of 2049 bytes exceeds the MTU"),
    (f"{OPEN} send=tcp_sum send=udp_sum", "send=gre_sum", "not offered: checksum"),
    (OPEN, "send=tunnel_sum", "not offered: checksum"),
    (OPEN, "send=ecn_tso", "not offered: segmentation"),
    (OPEN, "send=tunnel_tso", "not offered: segmentation"),
    (OPEN, "send=udp_gso", "not offered: segmentation"),
    (f"{OPEN} mtu=2044", "mtu=65520", "change_mtu to 65520"),
    (f"{MADE} rings=8192", "rings=8193", "ring beyond its limit"),
    (f"{OPEN} channels=2", "channels=13", "channels beyond its limit"),
    (MADE, "stop=unlocked", "stop without the lock"),
    (f"{MADE} {MADE} parent unregister", "destroy", "parent freed before its child"),
    (f"{MADE} alloc setup iflink=1", "register", "iflink does not name its parent"),
    (f"{MADE} alloc setup iflink=99999", "register", "iflink does not name its parent"),
], "hfi1": [
    (OPEN, "send=tcp_sum", "not offered: checksum"),
    (OPEN, "send=tso", "not offered: segmentation"),
    ("alloc=bare", "setup", "no operations to wrap"),
    (f"{MADE} set_id=0", "open=reset", "the address names no UD QP out of RESET"),
    (f"{MADE} set_id=0 open", "destroy_qp", "destroyed while its netdev is open"),
]}


@others_in_full
@pytest.mark.parametrize("flavour, right, wrong, text", [
    pytest.param(flavour, *misuse, id=f"{flavour}-{misuse[0].split()[-1]}-{misuse[1]}")
    for flavour, own in MISUSES_OF.items() for misuse in MISUSES + own])
def test_misuse_is_reported(shared, flavour, right, wrong, text):
    adapter = shared(idle_adapter, flavour)
    with ulp(adapter) as take:
        take(right)
        assert not violations(adapter.guest)
        # Some are refused too.
        with suppress(OSError):
            take(wrong)
    violation, = take_violations(adapter.guest)
    assert text in violation


@checked_in_full
@both_kinds
def test_a_doorbell_waits_for_the_last_packet_and_is_missed(shared, flavour):
    adapter = shared(idle_adapter, flavour)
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
@pytest.mark.parametrize("flavour, slots", [("mlx5", 255), ("hfi1", 16)])
def test_a_full_ring_stops_its_queue_until_it_drains(shared, flavour, slots):
    adapter = shared(idle_adapter, flavour)

    def running():
        with suppress(OSError):
            take("running")
            return True

    with ulp(adapter) as take:
        take(f"{OPEN} !stall=1 send")
        # Only BQL, whose limit starts at 0, stops a queue this early.
        assert bool(running()) == (flavour == "hfi1")
        take("fill")
        assert adapter.counters()["pending_sends"] == slots and not running()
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


@checked_in_full
def test_mlx5_needs_a_qkey_a_reopening_and_an_open_parent(shared):
    adapter = shared(idle_adapter, "mlx5")
    with ulp(adapter) as take:
        assert sent_to_self(adapter, take, f"{MADE} set_id=0 open send")["drop_qkey"] == 1
        # The P_Key table has nothing at index 5.
        assert sent_to_self(adapter, take, "attach set_id=5 send")["netdev_rx"] == 1
        assert sent_to_self(adapter, take, "stop open send")["drop_pkey"] == 1
        assert sent_to_self(adapter, take, f"stop {OPEN} send")["drop_no_receive"] == 1


@second_tier
@both_kinds
def test_the_steps_of_making_a_netdev_can_fail(shared, flavour):
    adapter = shared(idle_adapter, flavour)
    with ulp(adapter) as take:
        for fault, step in ("params", "alloc"), ("setup", "setup"), ("init", "register"):
            assert refusal(take, f"!fail_netdev_{fault}=1 {step}") == errno.ENOMEM
            take(step)


@second_tier
def test_hfi1_can_drop_long_frames_without_a_report(fabric):
    adapter = idle_adapter(fabric, "hfi1", oversize="drop")
    with ulp(adapter) as take:
        assert sent_to_self(adapter, take, f"{OPEN} send=long send")["ud_tx_bytes"] == 100
        assert fabric.guest.read("/sys/class/net/misuse0/statistics/tx_errors") == "1"


@checked_in_full
@pytest.mark.parametrize("flavour, leaked", [("mlx5", ["qp_ud", "netdev"]), ("hfi1", ["netdev"])])
def test_a_destructor_that_never_ran_is_reported_at_removal(fabric, flavour, leaked):
    adapter = idle_adapter(fabric, flavour)
    with ulp(adapter) as take:
        take("alloc setup forget")
    adapter.unplug()
    assert take_violations(fabric.guest) == [
        f"{adapter.name}: leaked 1 {kind} at removal" for kind in leaked]


@second_tier
def test_a_second_driver_on_a_shared_function_is_a_child(fabric):
    fabric.use("intree")
    fabric.subnet()
    for functions in "separate", "shared":
        adapter = fabric.plug("mlx5", functions=functions)
        adapter.wait_active()
        with ulp(adapter) as take, suppress(OSError):
            take(MADE)
        assert bool(violations(fabric.guest)) == (functions == "shared")
    violation, = take_violations(fabric.guest)
    assert "iflink does not name its parent" in violation
