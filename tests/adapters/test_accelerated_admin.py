# SPDX-License-Identifier: GPL-2.0
"""Choosing the accelerated path, falling back from it, and its children and settings."""

import re

import pytest

from admin import (CHILD, PARTITIONS, PKEY, add_child, assert_refused, installed, interfaces, show,
                   start, status, with_qkey)
from datapath import connect, connections
from marks import (also_checked, checked_in_full, from_the_oldest, on, second_tier,
                   without_providers, without_rdmavt)
from recovery import reaches, wait_count
from tests.bed.vm import PROVIDERS, traffic, wait_for
from tests.bed.vm.opensm import default_partition

pytestmark = [without_providers, without_rdmavt]
each_provider = pytest.mark.parametrize("flavour", PROVIDERS)
ADD = f"ip link add link ib0 name {CHILD} type ipoib pkey {PKEY:#x}"
ENHANCED = "/sys/module/ib_ipoib/parameters/ipoib_enhanced"
CREATE_QP, CREATE_SQ, CREATE_TIS = 0x500, 0x904, 0x912
ACCELERATED = ("accelerated", None)
OTHER_QKEY = ("verbs", "the accelerated path receives only with Q_Key 0xb1b")
PARENT_CLOSED = ("verbs", "the parent's accelerated path is closed")


def path_of(host, dev="ib0"):
    found = status(host, dev)
    return found["ud_path"], found.get("ud_path_reason")


def refuse(host, step, times="all"):
    """mlx5 fails a step only if its firmware refuses a command, and then only these."""
    if host.adapter.is_connectx:
        host.adapter.fault("only_command",
                           {"setup": CREATE_TIS, "child": CREATE_QP, "open": CREATE_SQ}[step])
        host.adapter.fault("refuse_command", times)
    else:
        host.adapter.fault(f"fail_netdev_{step}", times)


def assert_works_on_verbs(a, b):
    before = a.counters()
    traffic.tcp(a, b, b.ipv4, 1 << 17)
    traffic.tcp(b, a, a.ipv6, 1 << 17)
    assert before.delta()["netdev_tx"] == before.delta()["netdev_rx"] == 0


@each_provider
def test_ipoib_enhanced_0_keeps_plain_verbs(fabric, flavour):
    a, b = installed(fabric, parameters={"ipoib_enhanced": 0}, flavour=flavour)
    a.run(ADD)
    assert path_of(a) == path_of(a, CHILD) == ("verbs", "ipoib_enhanced is 0")
    assert "ipoib_enhanced is 0" in a.run("ipoibctl status ib0").stdout
    assert_works_on_verbs(a, b)


@second_tier
def test_ipoib_enhanced_is_taken_as_typed(fabric):
    for text, value in ("", "1"), ("off", "0"), ("N", "0"), ("2", "1"), ("maybe", "1"):
        since = fabric.guest.mark()
        fabric.use("production", **{"ipoib_enhanced": text} if text else {})
        assert fabric.guest.read(ENHANCED) == value
        assert bool(fabric.guest.log(since, "ipoib_enhanced takes 0 or 1")) == (text == "maybe")
    host, = fabric.hosts("ours", up=False)
    assert path_of(host) == ("verbs", "the adapter offers no accelerated path")


@checked_in_full
@pytest.mark.parametrize("flavour, step, reason", [
    ("mlx5", "setup", "set up"), ("hfi1", "params", "set up"), ("hfi1", "setup", "set up"),
    ("hfi1", "init", "initialised")])
def test_interface_comes_up_on_verbs_if_the_path_fails(fabric, flavour, step, reason):
    since = fabric.guest.mark()
    a, b = installed(fabric, flavour=flavour, up=False)
    fabric.guest.rmmod("ib_ipoib")
    for host in a, b:
        refuse(host, step)
    fabric.guest.load("production")
    for host in a, b:
        host.adapter.fault("clear_faults")
        host.attach()
    fabric.bring_up(a, b)
    reason = f"the accelerated path could not be {reason}"
    a.run(ADD)
    assert path_of(a) == path_of(a, CHILD) == ("verbs", reason)
    assert fabric.guest.log(since, f"uses plain verbs: {reason}")
    assert_works_on_verbs(a, b)
    a.set_mode("connected")
    connect(a, b)


@checked_in_full
@each_provider
def test_child_falls_back_by_itself(fabric, flavour):
    a, b = installed(fabric, flavour=flavour)
    add_child(b, "198.51.100.2/24")
    for step in ["child"] if flavour == "mlx5" else ["params", "setup", "init"]:
        for command in ADD, f"echo {PKEY:#x} >/sys/class/net/ib0/create_child":
            refuse(a, step, 1)
            a.run(command)
            assert path_of(a, CHILD)[0] == "verbs" and path_of(a)[0] == "accelerated"
            start(a, CHILD, "198.51.100.1/24")
            reaches(a, "198.51.100.2")
            a.run(f"ip link del {CHILD}")


@checked_in_full
@each_provider
def test_child_that_cannot_be_registered_gives_the_path_back(fabric, flavour):
    a, = installed(fabric, 1, flavour=flavour, up=False)
    a.run(f"ip link set lo down name {CHILD}")
    with pytest.raises(FileExistsError):
        a.set("create_child", f"{PKEY:#x}")
    assert interfaces(a) == {"ib0"}


@each_provider
def test_carrier_waits_until_the_path_opens(fabric, flavour):
    a, b = installed(fabric, flavour=flavour, up=False)
    since = fabric.guest.mark()
    refuse(a, "open")
    a.adapter.wait_active()
    a.up()
    wait_for(lambda: status(a)["state"] == "no-resources", "the failure to show")
    assert fabric.guest.log(since, "cannot open the accelerated path")
    refuse(a, "open", 0)
    fabric.bring_up(a, b)
    traffic.tcp(a, b, b.ipv4, 1 << 16)


@from_the_oldest
@each_provider
def test_children_are_accelerated_and_connect(fabric, flavour):
    a, b = installed(fabric, flavour=flavour)
    # Linux 5.10 reads the P_Key table again at each port event. Those of a port's start overlap,
    # and can leave the CM with a table that lacks the child's key. One more event repairs that.
    for adapter in (host.adapter for host in (a, b) if host.adapter.is_connectx):
        wait_for(adapter.firmware_is_idle, "the readings to end")
        adapter.fault("event", "pkey_change")
        wait_for(adapter.firmware_is_idle, "the last reading to end")
    add_child(a, "198.51.100.1/24")
    b.run(ADD)
    start(b, CHILD, "198.51.100.2/24")
    assert path_of(a, CHILD) == path_of(b, CHILD) == ("accelerated", None)
    for mode, used in ("datagram", "netdev_rx"), ("connected", "rc_rx_tcp"):
        for host in a, b:
            host.set_mode(mode, dev=CHILD)
        a.ping("198.51.100.2", "-M", "do", size=int(a.get("mtu", CHILD)) - 28)
        before = b.counters()
        traffic.tcp(a, b, "198.51.100.2", 1 << 17)
        assert before.delta()[used]


@checked_in_full
@pytest.mark.parametrize("flavour, path", [("mlx5", "verbs"), ("hfi1", "accelerated")])
def test_child_made_in_another_namespace_works(fabric, flavour, path):
    a, b = installed(fabric, flavour=flavour)
    box = fabric.namespace("box")
    a.run("ip link add link ib0 name kid netns box type ipoib")
    assert path_of(box, "kid")[0] == path
    start(box, "kid", "192.0.2.50/24")
    traffic.tcp(box, b, b.ipv4, 1 << 16)


@on("6.12", "7.3", "debug")
@pytest.mark.parametrize("unusual, parent, child", [
    pytest.param(["Default", "Storage"], OTHER_QKEY, OTHER_QKEY, id="both"),
    pytest.param(["Default"], OTHER_QKEY, PARENT_CLOSED, id="parent", marks=second_tier),
    pytest.param(["Storage"], ACCELERATED, OTHER_QKEY, id="child", marks=second_tier)])
def test_verbs_take_over_from_mlx5_for_another_qkey(fabric, unusual, parent, child):
    fabric.subnet(with_qkey(*unusual))
    a, = fabric.hosts("ours", flavour="mlx5", up=False)
    index = a.get("ifindex")
    a.set("create_child", f"{PKEY:#x}")
    a.add_address("198.51.100.1/24", CHILD)
    # The in-tree driver would go on segmenting by the adapter after the change of mode.
    plain, = fabric.hosts("intree", flavour="nocsum")
    add_child(plain, "198.51.100.2/24")
    fabric.bring_up(a)
    a.wait_carrier(CHILD)
    wait_for(lambda: (path_of(a), path_of(a, CHILD)) == (parent, child), "the back ends")
    assert a.get("ifindex") == index
    traffic.join(plain, a, "239.1.2.3").stop()
    for mode, used in ("datagram", "ud_rx_tcp"), ("connected", "rc_rx_tcp"):
        for dev, ours, theirs in ("ib0", a.ipv4, plain.ipv4), (CHILD, "198.51.100.1",
                                                               "198.51.100.2"):
            for host in a, plain:
                host.set_mode(mode, dev=dev)
            reaches(a, theirs)
            before = a.counters()
            traffic.tcp(a, plain, theirs, 1 << 16)
            traffic.tcp(plain, a, ours, 1 << 16)
            assert before.delta()[used]
    stamps = "hardware-transmit" in a.run("ethtool -T ib0").stdout
    assert stamps == (parent == ACCELERATED) and "tx_tso_packets" in a.stats()


@second_tier
@also_checked
def test_back_end_follows_a_new_qkey_in_both_directions(fabric):
    a, b = installed(fabric, flavour="mlx5")
    stream = traffic.Stream(a, b, b.ipv4, gap_us=20000)
    for partitions, path in (with_qkey("Default"), OTHER_QKEY), (PARTITIONS, ACCELERATED):
        stats = a.stats()
        fabric.sm.restart(partitions)
        wait_for(lambda: path_of(a) == path_of(b) == path, f"{path}")
        reaches(a, b.ipv4)
        before = a.counters()
        traffic.tcp(b, a, a.ipv6, 1 << 16)
        assert bool(before.delta()["netdev_rx"]) == (path == ACCELERATED)
        assert a.stats()["ud_rx_bytes"] - stats["ud_rx_bytes"] > 1 << 16
        a.run("ethtool -G ib0 tx 8; ethtool -L ib0 combined 2; ethtool -C ib0 rx-usecs 3")
        assert show(a, "-g")["TX"] == ("64" if path == ACCELERATED else "8")
    stream.finish()


@second_tier
@also_checked
@pytest.mark.parametrize("parent", ["down", "without-pkey"])
def test_child_of_mlx5_uses_verbs_while_its_parent_cannot_receive_for_it(fabric, parent):
    a, b = installed(fabric, flavour="mlx5")
    for number, host in enumerate((a, b), 1):
        add_child(host, f"198.51.100.{number}/24")
    reaches(b, "198.51.100.1")
    with fabric.sm.paused():
        if parent == "down":
            a.down()
            a.up(CHILD)
        else:
            a.adapter.fault("pkey", "0 0")
        wait_for(lambda: path_of(a, CHILD) == PARENT_CLOSED, "verbs to take over")
        if parent != "down":
            # The SA answers only members of the default partition.
            a.adapter.fault("pkey", "5 0xffff")
    reaches(b, "198.51.100.1")
    assert path_of(a, CHILD) == PARENT_CLOSED
    a.adapter.fault("pkey", "0 0xffff")
    a.up()
    wait_for(lambda: path_of(a, CHILD) == ACCELERATED, "mlx5 to take over")
    reaches(b, "198.51.100.1")


def test_child_with_fewer_queues_than_its_parent_stays_on_verbs(fabric):
    a, = installed(fabric, 1, flavour="mlx5", up=False)
    a.run(ADD.replace("type", "numtxqueues 1 type"))
    assert path_of(a, CHILD) == ("verbs", "the child has fewer queues than its parent")
    assert "driver: mlx5_core[ib_ipoib]\n" in a.run(f"ethtool -i {CHILD}").stdout


@second_tier
def test_child_receives_a_larger_mtu_than_its_parents(fabric):
    fabric.use("production")
    fabric.subnet(default_partition(2048) + f"Jumbo={PKEY:#x}, ipoib, mtu=5 : ALL=full;\n")
    a, b = fabric.hosts("ours", "ours", flavour="mlx5", adapter={"mtu": 4096})
    for number, host in enumerate((a, b), 1):
        add_child(host, f"198.51.100.{number}/24")
    assert (a.get("mtu"), a.get("mtu", CHILD)) == ("2044", "4092")
    a.ping("198.51.100.2", "-M", "do", size=4092 - 28)


@checked_in_full
def test_build_under_another_name_leaves_the_path_to_the_first_driver(fabric):
    # An earlier test may have left the two loaded in the other order.
    fabric.use("intree")
    fabric.use("both")
    a, b = fabric.hosts("ours", "ours", flavour="mlx5", adapter={"owner": "any"})
    assert path_of(a) == ("verbs", "another IPoIB driver has the accelerated path")
    assert_works_on_verbs(a, b)


@each_provider
def test_ethtool_names_the_driver_as_the_in_tree_driver_does(fabric, flavour):
    def described(host, dev):
        lines = host.run(f"ethtool -i {dev}").stdout.splitlines()
        info = dict(line.split(": ", 1) for line in lines)
        assert info["version"].startswith("ng-") == (host.driver == "ours")
        assert host.exists(f"/sys/class/net/ib0/device/../{info['bus-info']}")
        return info["driver"], info["firmware-version"]

    seen = []
    for drivers, driver in ("intree", "intree"), ("production", "ours"):
        fabric.use(drivers)
        host, = fabric.hosts(driver, flavour=flavour, up=False)
        # The in-tree driver gives a child too few queues for mlx5 unless it is told.
        host.run(ADD.replace("type", "numtxqueues 128 numrxqueues 16 type"))
        seen.append([described(host, dev) for dev in ("ib0", CHILD)])
    assert seen[0] == seen[1]
    assert seen[1][0][0] == {"mlx5": "mlx5_core[ib_ipoib]", "hfi1": "ib_ipoib"}[flavour]


# In this order, and whether each is refused.
SETTINGS = {
    "-G ib0 rx 200 tx 128": False, "-G ib0 tx 1": True, "-G ib0 rx 16384": True,
    "-L ib0 combined 1": False, "-L ib0 combined 3": True,
    "-C ib0 adaptive-rx off": False, "-C ib0 rx-usecs 50 rx-frames 60": False,
    "-C ib0 rx-usecs 5000": True, "-C ib0 adaptive-tx off tx-usecs 7": False,
    "-C ib0 tx-usecs 9": False, "-C ib0 tx-frames 70000": True,
    "-C ib0 adaptive-rx on adaptive-tx on": False, "-C ib0 adaptive-rx off adaptive-tx off": False,
    "-N ib0 flow-type tcp4 dst-port 5201 action 0 loc 1": False, "-N ib0 delete 1": False,
    "-N ib0 rx-flow-hash udp4 sd": False}


@on("6.12", "6.1", "5.10", "7.3", full=["debug"])
def test_ethtool_shows_and_sets_what_it_does_with_the_in_tree_driver(fabric):
    ours, plain = fabric.hosts("ours", "intree", flavour="mlx5")

    def both(command):
        results = [host.run(f"ethtool {command}", check=False) for host in (ours, plain)]
        assert len({(bool(each.returncode), each.stdout) for each in results}) == 1, results
        return results[0].returncode

    # On 5.10, mlx5 has no steering rules for IPoIB.
    steers = fabric.guest.config.kernel != "5.10"
    for change, refused in SETTINGS.items():
        assert bool(both(change)) == refused or change[:2] == "-N" and not steers, change
        both({"-G": "-g", "-L": "-l", "-C": "-c", "-N": "-n"}[change[:2]] + " ib0")
    for question in "-a ib0", "-x ib0", "--show-priv-flags ib0", "-n ib0 rx-flow-hash udp4":
        both(question)
    assert ("1 RX rings" in ours.run("ethtool -n ib0", check=False).stdout) == steers
    assert ours.run("ethtool ib0").stdout == plain.run("ethtool ib0").stdout
    assert show(ours, "-k")["receive-hashing"] == "on"
    # Each adapter's clock has a number of its own.
    stamps = [set(re.sub(r": \d+", "", host.run("ethtool -T ib0").stdout).split())
              for host in (ours, plain)]
    assert stamps[0] == stamps[1] | {"software-transmit"}

    traffic.tcp(ours, plain, plain.ipv4, 1 << 17)
    names = [line.partition(":")[0].strip() for line in
             ours.run("ethtool -S ib0").stdout.splitlines()[1:]]
    assert len(names) == len(set(names)) and set(plain.stats()) <= set(names)
    assert ours.stats()["tx_tso_packets"] and ours.stats()["adapter_tx_bytes"] > 1 << 17


def test_new_moderation_values_take_effect_on_mlx5_while_it_adapts(fabric):
    a, = installed(fabric, 1, flavour="mlx5")
    a.run("ethtool -C ib0 adaptive-rx off")
    usual = show(a, "-c")
    a.run("ethtool -C ib0 adaptive-rx on; ethtool -C ib0 rx-frames 9")
    assert show(a, "-c") == usual | {"rx-frames": "9"}


@checked_in_full
@each_provider
def test_settings_change_under_traffic_and_reach_connections(fabric, flavour):
    a, b = installed(fabric, flavour=flavour, mode="connected")
    b.set_mode("datagram")
    streams = [traffic.Stream(a, b, b.ipv4, gap_us=20000),
               traffic.Stream(b, a, a.ipv6, gap_us=20000)]
    chatter = traffic.Endpoint(a, "udp-send", "239.1.2.3", size=30000, gap_us=5000)
    for change in ("-L ib0 combined 1", "-G ib0 rx 16 tx 8", "-K ib0 rx off tx off sg off",
                   "-L ib0 combined 2", "-C ib0 rx-usecs 9"):
        a.run(f"ethtool {change}")
        wait_count(a.counters(), "rc_tx_tcp", 5)
        wait_count(a.counters(), "netdev_rx", 5)
    chatter.process.kill()
    for stream in streams:
        stream.finish()
    assert (a.get("mtu"), status(a)["queues"]) == ("65520", 2)
    assert show(a, "-g")["TX"] == {"mlx5": "64", "hfi1": "8"}[flavour]
    # The smaller ring is the connections'.
    connect(a, b)
    a.adapter.fault("stall")
    traffic.Endpoint(a, "udp-send", b.ipv4, count=30).wait()
    assert 0 < max(int(qp["pending"]) for qp in connections(a)) <= 8


def test_channels_are_fixed_while_mlx5_has_children(fabric):
    a, = installed(fabric, 1, flavour="mlx5", up=False)
    a.run(ADD)
    before = show(a, "-l"), status(a)["queues"]
    assert_refused(a, "ethtool -L ib0 combined 1", "Invalid argument")
    assert (show(a, "-l"), status(a)["queues"]) == before
