# SPDX-License-Identifier: GPL-2.0
"""sysfs files, module parameters, the address and the VF operations."""

import errno

import pytest

from admin import (CHILD, PARTITIONS, add_child, assert_refused, assert_write_refused, idle_host,
                   installed, interfaces, interfaces_of, link, octets, take_second_port)
from marks import second_tier, stock_kernels, without_rdmavt
from tests.bed.vm import build, wait_for

PARAMETERS = "/sys/module/ib_ipoib/parameters"


@stock_kernels
def test_values_are_taken_with_or_without_a_newline(shared):
    host = shared(idle_host)
    for ending in "", "\n":
        for attribute, value, mtu in [
                ("mode", "connected", 65520), ("cm_transport", "uc", 65520), ("umcast", "1", 65520),
                ("mode", "datagram", 2044), ("cm_transport", "rc", 2044), ("umcast", "0", 2044)]:
            host.set(attribute, value + ending)
            assert (host.get(attribute), int(host.get("mtu"))) == (value, mtu)


@stock_kernels
def test_bad_values_name_their_cause_and_change_nothing(shared):
    host = shared(idle_host)
    before = link(host)
    for text in "\n", "connect", "connected datagram", "connected" * 100:
        assert_write_refused(host, "mode", text, "mode takes datagram or connected")
    assert_write_refused(host, "cm_transport", "ud", "cm_transport takes rc, uc or none")
    assert_write_refused(host, "umcast", "maybe", "umcast takes 0 or 1")
    assert_write_refused(host, "mtu", 2045, "an MTU above 2044 needs connected mode")
    assert_refused(host, "ip link set ib0 mtu 65521", "greater than device maximum")
    assert_refused(host, "ip link set ib0 mtu 67", "less than device minimum")
    address = host.get("address")
    for bad in "80:ff:ff:fe" + address[11:], address[:12] + "20" + address[14:], (
            address[:36] + octets(0)):
        since = host.guest.mark()
        assert_refused(host, f"ip link set ib0 address {bad}", "Invalid argument")
        assert host.guest.log(since, "only the GUID")
    assert link(host) == before


@stock_kernels
def test_ports_are_named_and_numbered_as_udev_expects(fabric):
    host = idle_host(fabric, adapter={"ports": 2})
    name, = interfaces_of(fabric.guest, host.adapter.guid + 1)
    assert name.startswith("ib") and name[2:].isdigit()
    take_second_port(host)
    for number, dev in enumerate(("ib0", "ib1")):
        assert [host.get(name, dev) for name in ("type", "addr_len", "dev_port", "dev_id", "pkey")
                ] == ["32", "20", str(number), hex(number), "0xffff"]
        assert host.get("address", dev)[12:] == (
            "fe:80:00:00:00:00:00:00:" + octets(host.adapter.guid + number))
        assert host.exists(f"/sys/class/net/{dev}/device/infiniband/{host.adapter.name}")
        assert not host.exists(f"/sys/class/net/{dev}/parent")


@stock_kernels
def test_guid_can_be_set(fabric):
    a, b = installed(fabric)
    add_child(a)
    guid, addresses = 0x0200510000abcd01, {dev: a.get("address", dev) for dev in ("ib0", CHILD)}
    since = fabric.guest.mark()
    a.run(f"ip link set ib0 address {addresses['ib0'][:36]}{octets(guid)}")
    for dev, old in addresses.items():
        assert a.get("address", dev) == old[:36] + octets(guid)
        a.wait_carrier(dev, present=False)
    assert fabric.guest.log(since, "the GUID is not in the port's table")

    a.adapter.fault("guid", f"{guid:x}")
    for dev in addresses:
        a.wait_carrier(dev)
    a.ping(b)
    assert octets(guid) in b.run(f"ip neigh show {a.ipv4}").stdout

    a.adapter.fault("guid", f"{guid + 1:x}")
    wait_for(lambda: a.get("address").endswith(octets(guid + 1)), "it to follow the port again")


@stock_kernels
@without_rdmavt
def test_virtual_functions_are_set_and_shown(fabric):
    host = idle_host(fabric, adapter={"vf": 1})
    node, port = octets(0x0200510000aa0001), octets(0x0200510000aa0002)
    host.run("ip -batch -", stdin=f"""
        link set ib0 vf 2 state disable
        link set ib0 vf 2 node_guid {node}
        link set ib0 vf 2 port_guid {port}
        """)
    assert_refused(host, "ip link set ib0 vf 4 state enable", "Invalid argument")
    functions = host.run("ip -s -j link show ib0").json()[0]["vfinfo_list"]
    assert [vf["link_state"] for vf in functions] == ["auto", "auto", "disable", "auto"]
    assert (functions[2]["node guid"], functions[2]["port guid"]) == (node, port)
    assert functions[2]["address"] == host.get("address")

    plain, = fabric.hosts("ours", flavour="nocsum", up=False)
    assert_refused(plain, "ip link set ib0 vf 0 state enable", "not supported")


@stock_kernels
def test_site_options_are_accepted_and_applied(fabric):
    options = {"send_queue_size": 32, "recv_queue_size": 64, "max_nonsrq_conn_qp": 16,
               "debug_level": 1, "mcast_debug_level": 1, "default_mode": "connected",
               "ipoib_enhanced": 0, "data_debug_level": 0}
    since = fabric.guest.mark()
    a, b = installed(fabric, parameters=options)
    assert {name: a.read(f"{PARAMETERS}/{name}") for name in options} == {
        name: str(value) for name, value in options.items()}
    assert fabric.guest.log(since, "data_debug_level is accepted and has no effect")
    assert not fabric.guest.log(since, "unknown parameter")
    assert a.run("ethtool -g ib0").stdout.partition("Current")[2].split()[2:4] == ["RX:", "64"]
    a.ping(b, "-M", "do", size=65492)

    a.set("create_child", "0x8001")
    fabric.set_parameter("default_mode", "datagram\n")
    a.set("create_child", "0x8002")
    assert [(a.get("mode", dev), a.get("mtu", dev)) for dev in ("ib0", "ib0.8001", "ib0.8002")] == [
        ("connected", "65520"), ("connected", "65520"), ("datagram", "2044")]


@second_tier
@without_rdmavt
def test_largest_rings_work_and_larger_ones_are_cut_to_them(fabric):
    since = fabric.guest.mark()
    # This adapter allows that many requests, but not with an SGE for each page of a packet.
    a, b = installed(fabric, parameters={"send_queue_size": 16384, "recv_queue_size": 8192},
                     adapter={"send_ring_sges": 4 * 8192})
    assert fabric.guest.log(since, "send_queue_size=16384 is outside 2 to 8192")
    assert fabric.guest.log(since, "asking for 1024 sends")
    assert [a.read(f"{PARAMETERS}/{ring}_queue_size") for ring in ("send", "recv")] == ["8192"] * 2
    a.ping(b, size=2000)


def test_bad_parameters_name_their_cause(fabric):
    guest = fabric.guest
    for name, value, cause in [("default_mode", "fast", "takes datagram or connected"),
                               ("recv_queue_size", "many", "takes a number from 2 to 8192"),
                               ("retry_count", 8, "is outside 0 to 7")]:
        since = guest.mark()
        with pytest.raises(OSError):
            fabric.use("production", **{name: value})
        assert guest.log(since, cause) and not guest.loaded("ib_ipoib")

    fabric.use("production")
    with pytest.raises(OSError) as refusal:
        guest.write(f"{PARAMETERS}/default_mode", "fast")
    assert refusal.value.errno == errno.EINVAL
    assert guest.read(f"{PARAMETERS}/default_mode") == "datagram"


def test_connected_mode_is_refused_where_it_cannot_work(fabric):
    host = idle_host(fabric, flavour="nosrq", parameters={"max_nonsrq_conn_qp": 0})
    cause = "no SRQ and max_nonsrq_conn_qp is 0"
    assert_write_refused(host, "mode", "connected", cause, errno.EOPNOTSUPP)
    assert_refused(host, "ip link set ib0 type ipoib mode connected umcast 1", cause)
    assert_refused(host, "ip link add link ib0 name bad type ipoib mode connected", cause)
    assert [host.get(name) for name in ("mode", "mtu", "umcast")] == ["datagram", "2044", "0"]
    assert interfaces(host) == {"ib0"}


def test_module_has_the_in_tree_name_alias_and_parameters(guest):
    def modinfo(path):
        rows = [line.split(":")[:2] for line in guest.run(["modinfo", path]).stdout.splitlines()]
        return {(row[0], row[1].strip()) for row in rows if row[0] in ("name", "alias", "parm")}

    ours, other = (modinfo(build.Module(guest.kernel, target).build())
                   for target in ("production", "driver"))
    theirs = modinfo(guest.kernel.module_files("ib_ipoib")[-1])
    assert {("name", "ib_ipoib"), ("alias", "rtnl-link-ipoib")} < theirs < ours
    assert ("alias", "rtnl-link-ipoib") not in other


def test_other_named_build_says_that_the_link_kind_is_taken_and_goes_on(fabric):
    fabric.use("none")
    since = fabric.guest.mark()
    fabric.use("both")
    assert fabric.guest.log(since, 'another driver has the link kind "ipoib"')
    fabric.subnet(PARTITIONS)
    ours, theirs = fabric.hosts("ours", "intree")
    add_child(ours, "198.51.100.1/24")
    add_child(theirs, "198.51.100.2/24")
    ours.ping("198.51.100.2")
    ours.set("delete_child", "0x8012")
    wait_for(lambda: interfaces(ours) == {"ib0"}, "the child to go")
