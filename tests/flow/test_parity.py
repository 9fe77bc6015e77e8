# SPDX-License-Identifier: GPL-2.0
"""The same steps on this driver and on the in-tree one. A difference is listed, or is a fault."""

import errno

import pytest

from admin import CHILD, PARTITIONS, gather_children, interfaces, link
from marks import on
from tests.bed.parity import flow, subnet
from tests.bed.parity.verdict import Cost, is_listed

# A pair is a write to one of ib0's files. Each script starts where the last one ended.
SCRIPTS = [
    [("mode", "connected\n")],
    [("mtu", 9000), ("mode", "connected\n")],
    [("mtu", 65521)],
    [("mode", "datagram\n")],
    [("mode", "connected\n"), ("mtu", 1500), ("mode", "datagram\n")],
    [("mode", "connected\n"), ("mode", "datagram\n")],
    [("mtu", 2045)],
    [("mode", "fast\n")],
    [("umcast", "2\n")],
    [("umcast", "0\n")],
    [("create_child", "0x8012\n"), ("create_child", "0x8012\n")],
    [("create_child", "0x0013\n")],
    [("create_child", "0xffff\n"), ("create_child", "0x8000\n"), ("create_child", "65536\n")],
    [("delete_child", "0x8099\n")],
    ["ip link add link ib0 name same type ipoib"],
    ["ip link add link ib0 name limited type ipoib pkey 0x14 umcast 1"],
    ["ip link add link limited name grandchild type ipoib"],
    ["ip link del ib0"],
    [("mode", "connected\n"), ("create_child", "0x8015\n"), ("mode", "datagram\n")],
    ["ethtool -C ib0 rx-usecs 10 rx-frames 16"],
    ["ethtool -K ib0 gro off"],
]


def outcome(host, step):
    if isinstance(step, str):
        return host.run(step, check=False).returncode != 0
    try:
        return host.set(*step)
    except OSError as error:
        return errno.errorcode[error.errno]


def observe(fabric, drivers, driver):
    """What SCRIPTS do on an adapter that cannot moderate its completion queues."""
    fabric.use(drivers)
    fabric.subnet(PARTITIONS)
    host, = fabric.hosts(driver, flavour="nocsum")
    seen = {}
    for number, script in enumerate(SCRIPTS):
        outcomes = [outcome(host, step) for step in script]
        gather_children(host)
        seen[f"{number}: {script}"] = (
            outcomes, [host.get(name) for name in ("mode", "mtu", "umcast")], interfaces(host))
    for dev in interfaces(host):
        details = link(host, dev)
        seen |= {f"{dev} {name}": details.get(name) for name in (
            "link", "flags", "mtu", "txqlen", "link_type", "broadcast", "linkinfo")}
    files = {path for dev in ("ib0", CHILD) for path in host.glob(f"/sys/class/net/{dev}/*")}
    counters = set(host.stats())
    fabric.reset()
    return seen, files, counters


# Later kernels have changed their own txqueuelen.
@on("6.12", full=["6.1"])
def test_scripts_get_what_the_in_tree_driver_gave_them(fabric):
    expected, files, counters = observe(fabric, "intree", "intree")
    seen, our_files, our_counters = observe(fabric, "production", "ours")
    assert files <= our_files and counters <= our_counters
    differences = [f"{name}: {seen.get(name)}, not {value}" for name, value in expected.items()
                   if seen.get(name) != value]
    assert not differences, "\n".join(differences)


def attributes(host, dev):
    """What `ip` and sysfs say, but for what is bound to differ between two interfaces."""
    seen = link(host, dev)
    for name in ("ifindex", "link_index", "address", "parentdev"):
        seen.pop(name, None)
    for name in ("addr_len", "dev_id", "dev_port", "type", "carrier", "speed", "duplex"):
        seen[f"sysfs {name}"] = host.get(name, dev)
    return seen


def states_of_a_child(host):
    """Whether it is up, as its parent goes up and down."""
    states = []
    for step in ("ib0 down", "ib0 up", "ib0 down", "kid up", "ib0 up", "kid down", "ib0 down"):
        host.run(f"ip link set {step}")
        states.append("UP" in link(host, "kid")["flags"])
    return states


def observe_links(fabric, drivers, driver):
    fabric.use(drivers)
    host, = fabric.hosts(driver)
    seen = {}
    for mode in "datagram", "connected":
        host.set_mode(mode)
        host.wait_carrier()
        seen |= {(mode, name): value for name, value in attributes(host, "ib0").items()}
    host.run("ip link add link ib0 name kid type ipoib")
    seen["child", "follows"] = states_of_a_child(host)
    fabric.reset()
    return seen


QUEUES = "Transmit queues"
LISTED = {"qdisc": QUEUES, "num_tx_queues": QUEUES, "num_rx_queues": QUEUES,
          "min_mtu": "Smallest MTU", "tso_max_size": "BIG TCP", "gso_max_size": "BIG TCP",
          "gro_max_size": "BIG TCP"}


def test_links_look_and_follow_as_the_in_tree_drivers_do(fabric):
    expected = observe_links(fabric, "intree", "intree")
    seen = observe_links(fabric, "production", "ours")
    assert expected["child", "follows"] == [False, True, False, True, True, False, False]
    assert expected["datagram", "max_mtu"] == 65520
    assert not {key: (seen.get(key), value) for key, value in expected.items()
                if seen.get(key) != value and not is_listed(LISTED.get(key[1], ""))}


# They boot a guest of their own, so they run beside a configuration with few tests.
@on("6.1")
@pytest.mark.parametrize("scenario", flow.SCENARIOS + subnet.SCENARIOS, ids=lambda each: each.name)
def test_bad_day_costs_no_more_than_with_the_in_tree_driver(counted_fabric, scenario):
    assert not [f"{cost.name}: {ours:g} against {intree:g}: {cost.complaint(ours, intree)}"
                for cost, ours, intree in scenario.compare(counted_fabric)
                if cost.complaint(ours, intree)]


def test_figures_are_judged_by_the_limit_the_rival_and_the_list():
    cost = Cost("ms", noise=5, limit=200)
    assert not cost.complaint(120, 100) and not cost.complaint(5, 0)
    assert "worse" in cost.complaint(130, 100)
    assert "limit" in cost.complaint(201, 201)
    assert "not listed" in cost.complaint(10, 100)
    assert not Cost("ms", listed_as=QUEUES).complaint(10, 100)
