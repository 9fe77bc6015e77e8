# SPDX-License-Identifier: GPL-2.0
"""P_Key children, made through sysfs and through rtnetlink, and network namespaces."""

import errno

from admin import (CHILD, PKEY, assert_refused, assert_write_refused, idle_host, installed,
                   interfaces, interfaces_of, link, start)
from marks import every_kernel, stock_kernels, with_connectx, with_rdmavt
from recovery import qps
from tests.bed.vm import traffic, wait_for

pytestmark = [with_connectx, with_rdmavt]
ADD = "ip link add link ib0 name"


def describe(host, dev):
    """All that sysfs and rtnetlink tell about an interface, but for what makes it this one."""
    files = {path.rpartition("/")[2] for path in host.glob(f"/sys/class/net/{dev}/*")}
    values = {name: host.get(name, dev) for name in (
        "parent", "pkey", "mode", "umcast", "cm_transport", "dev_id", "dev_port", "iflink")}
    details = link(host, dev)
    details["address"] = details["address"][:2] + details["address"][11:]
    del details["ifindex"], details["ifname"]
    if "netdev" in host.adapter.options or host.adapter.is_connectx:
        # rtnetlink allocates its queues before it knows the provider.
        details |= {"num_tx_queues": None, "num_rx_queues": None}
    return {"files": files, **values, **details}


@stock_kernels
def test_children_from_sysfs_and_from_rtnetlink_are_alike(fabric):
    a, b = installed(fabric)
    a.set("create_child", f"{PKEY:#x}")
    b.run(f"{ADD} {CHILD} type ipoib pkey {PKEY:#x}")
    a.run(f"{ADD} other type ipoib pkey {PKEY & 0x7fff:#x}")
    described = describe(a, CHILD)
    assert described == describe(a, "other")
    assert (described["parent"], described["link"], described["pkey"]) == ("ib0", "ib0", "0x8012")
    assert described["broadcast"] == "00:ff:ff:ff:ff:12:40:1b:80:12:00:00:00:00:00:00:ff:ff:ff:ff"
    assert not {"create_child", "delete_child"} & described["files"]
    a.run("ip link del other")

    # Each is now driven by the means that did not make it.
    a.run(f"ip link set {CHILD} type ipoib mode connected umcast 1")
    b.set("mode", "connected", CHILD)
    b.set("umcast", 1, CHILD)
    for number, host in enumerate((a, b), 1):
        details = link(host, CHILD)
        assert details["mtu"] == 65520 and host.get("mode") == "datagram"
        assert details["linkinfo"] == {"info_kind": "ipoib", "info_data": {
            "key": "0x8012", "mode": "connected", "umcast": "0001"}}
        start(host, CHILD, f"198.51.100.{number}/24", f"2001:db8:1::{number}/64")
    a.ping("198.51.100.2", "-M", "do", size=60000)
    traffic.tcp(b, a, "2001:db8:1::1", size=1 << 17)
    # A QP in RESET has no P_Key yet.
    assert {qp["pkey"] for qp in qps(a) if qp["state"] != "RESET"} == {"0x8012"}

    a.run(f"ip link del {CHILD}")
    b.set("delete_child", f"{PKEY:#x}")
    assert interfaces(a) == interfaces(b) == {"ib0"}
    a.ping(b)


@stock_kernels
def test_pkey_is_taken_as_typed(shared):
    host = shared(idle_host)
    for text, name in [("0x8012", CHILD), ("0x8012\n", CHILD), ("32786", CHILD),
                       (" 0X80Ab \n", "ib0.80ab"), ("0x0012", "ib0.0012"), ("18\n", "ib0.0012")]:
        host.set("create_child", text)
        assert interfaces(host) == {"ib0", name}, text
        assert int(host.get("pkey", name), 16) == int(text, 0) | 0x8000
        host.set("delete_child", text)
        assert interfaces(host) == {"ib0"}, text


@stock_kernels
def test_bad_child_is_refused_with_its_cause(fabric):
    host = idle_host(fabric)
    host.set("create_child", f"{PKEY:#x}")
    before = host.counters()
    for text in "0", "0x8000", "0x10000", "-1", "blue":
        assert_write_refused(host, "create_child", text, "a P_Key is a number")
    for text in "0x8012", "0xffff":
        assert_write_refused(host, "create_child", text, "has an interface already", errno.ENOTUNIQ)
    assert_write_refused(host, "delete_child", "blue", "a P_Key is a number")
    assert_write_refused(host, "delete_child", "0x8013", "0x8013", errno.ENODEV)
    for command, cause in {
        f"{ADD} bad type ipoib pkey 0x8000": "not valid P_Keys",
        "ip link add name bad type ipoib pkey 1": "needs a parent",
        "ip link add link lo name bad type ipoib pkey 1": "not an interface of this IPoIB driver",
        f"ip link add link {CHILD} name bad type ipoib pkey 1": "cannot have children",
        f"ip link set {CHILD} type ipoib pkey 1 mode connected": "cannot be changed",
    }.items():
        assert_refused(host, command, cause)
    assert interfaces(host) == {"ib0", CHILD}
    assert (host.get("pkey", CHILD), host.get("mode", CHILD)) == ("0x8012", "datagram")
    assert not any(change for name, change in before.delta().items()
                   if name.startswith(("live_qp", "live_cq", "live_pd")))
    host.set("delete_child", f"{PKEY:#x}")


def test_long_parent_name_is_cut_and_a_rename_is_followed(fabric):
    host = idle_host(fabric)
    host.run("ip link set ib0 name ibp129s0f1d1")
    host.set("create_child", "0x8012", "ibp129s0f1d1")
    assert interfaces(host) == {"ibp129s0f1d1", "ibp129s0f1.8012"}
    host.run("ip link set ibp129s0f1d1 name fabric")
    assert host.get("parent", "ibp129s0f1.8012") == "fabric"


@stock_kernels
def test_children_with_one_pkey_reach_each_other_from_two_namespaces(fabric):
    """The steps are those of ipoib-cni."""
    host, = installed(fabric, 1)
    pods = fabric.namespace("pod1"), fabric.namespace("pod2")
    for number, pod in enumerate(pods, 1):
        host.run(f"{ADD} new mtu 1496 type ipoib pkey {PKEY & 0x7fff:#x} mode datagram umcast 1")
        start(host, "new")
        assert host.get("mtu", "new") == "1496"
        pod.take(host, "new", "net1")
        start(pod, "net1", f"198.51.100.{number}/24", f"2001:db8:1::{number}/64")
        assert pod.get("mtu", "net1") == "1496"

    one, two = pods
    for mode, transport in ("datagram", "ud"), ("connected", "rc"):
        for pod in pods:
            pod.set_mode(mode, dev="net1")
        one.ping("198.51.100.2", "-M", "do", size=int(one.get("mtu", "net1")) - 28)
        before = host.counters()
        traffic.tcp(one, two, "198.51.100.2", size=1 << 17)
        traffic.tcp(two, one, "2001:db8:1::1", size=1 << 17)
        assert before.delta()[f"{transport}_rx_bytes"] > 1 << 17

    one.run("ip link del net1")
    assert not interfaces(one)
    host.adapter.unplug()
    assert not interfaces(two)


@every_kernel
def test_namespaces_come_and_go_under_an_announcing_child(fabric):
    host, = installed(fabric, 1)
    guest, before = fabric.guest, host.counters()
    for turn, mode in enumerate(["datagram", "connected"] * 2):
        pod = fabric.namespace(f"pod{turn}")
        host.run(f"{ADD} {pod.name} type ipoib pkey {PKEY:#x} mode {mode}")
        pod.take(host, pod.name, pod.name)
        start(pod, pod.name, "198.51.100.1/24")
        announcer = pod.start(f"arping -A -I {pod.name} 198.51.100.1")
        sent = host.counters()
        wait_for(lambda: sent.delta()["ud_tx_arp"], "an announcement")
        pod.delete()
        announcer.kill()
        # As with the in-tree driver, it returns to the first namespace.
        wait_for(lambda: guest.exists(f"/sys/class/net/{pod.name}"), "the child to come back")
        guest.run(f"ip link del {pod.name}")
    wait_for(lambda: not any(before.delta()[f"live_{kind}"] for kind in ("qp_ud", "cq", "pd")),
             "the children's verbs objects to go")


def test_port_outlives_its_namespace_and_cannot_be_deleted(fabric):
    a, b = installed(fabric, mode="connected")
    a.ping(b)
    a.run("ip link del ib0", check=False)
    a.ping(b)
    a.delete()
    name, = wait_for(lambda: interfaces_of(fabric.guest, a.adapter.guid), "the port to come back")
    home = fabric.namespace("home")
    home.take(fabric.guest, name)
    start(home, "ib0", "192.0.2.9/24")
    home.ping(b, "-M", "do", size=60000)
