# SPDX-License-Identifier: GPL-2.0
"""The files of Documentation/persistent.md, given to Debian's network managers."""

import copy
from contextlib import ExitStack

import pytest

import manual
from admin import CHILD, PARTITIONS, PKEY, add_child, interfaces, link, start
from daemons import addresses, output_on_failure
from marks import on, only_in_full, second_tier, without_providers
from tests.bed.vm import traffic, wait_for

STATE = ("/run/systemd /run/udev /run/dbus /run/NetworkManager /run/network /run/netplan "
         "/var/lib/NetworkManager")
PORT_NETWORK, CHILD_NETWORK = "192.0.2", "198.51.100"
UD_MTU = 2044


def each_driver(*marks):
    """The marks are for this driver. The other two are the columns of the page's table."""
    return pytest.mark.parametrize("site", [
        pytest.param("ours", marks=[on("6.12", full=["6.1", "7.3"]), *marks]),
        pytest.param("intree", marks=[only_in_full, without_providers]),
        pytest.param("intree-mlx5", marks=[only_in_full, without_providers])], indirect=True)


class Site:
    """A host that is left to a manager, and a peer that is ready in both partitions."""

    def __init__(self, fabric, variant, cleanup):
        driver, _, provider = variant.partition("-")
        self.can_connect = provider != "mlx5"
        self._cleanup = cleanup
        fabric.use("production" if driver == "ours" else "intree")
        fabric.subnet(PARTITIONS)
        self.host, = fabric.hosts(driver, flavour=provider or "mlx", up=False, addresses=False)
        self.peer, = fabric.hosts(driver, mode="connected")
        add_child(self.peer, f"{CHILD_NETWORK}.2/24")
        self.peer.set_mode("connected", dev=CHILD)
        self.host.adapter.wait_active()
        if driver == "intree":
            self._move_to_first_namespace()

    def _move_to_first_namespace(self):
        """That is where the in-tree driver makes the children that a manager asks for."""
        if self.host.guest.exists("/sys/class/net/ib0"):
            self.host.guest.run("ip link set ib0 name ib%d")
        self.host.run("ip link set ib0 netns 1")
        self.host = copy.copy(self.host)
        self.host.netns_path = ""
        # The fabric no longer finds it, and its connections must end before it is unplugged.
        self._cleanup.callback(self.host.down)

    def write(self, files):
        self._cleanup.enter_context(manual.written(self.host.guest, files))

    def start_udev(self):
        """Have it see ib0 as at boot. The network managers wait for that."""
        # ifupdown's own rule would start ifup behind the test's back, and systemd would name
        # a ConnectX's interface after its PCI address.
        self.write({"/run/udev/rules.d/80-ifupdown.rules": "#\n",
                    "/run/systemd/network/99-default.link": "[Match]\nOriginalName=*\n"})
        self.host.run("systemd-sysusers")
        udev = self.host.start("/lib/systemd/systemd-udevd --resolve-names=never")
        wait_for(lambda: self.host.exists("/run/udev/control"), "udev to listen")
        self.host.run("udevadm control --ping --timeout=60")
        self.host.run("udevadm trigger --action=add --settle /sys/class/net/ib0")
        return udev

    def start_networkd(self):
        return self.host.start("SYSTEMD_LOG_TARGET=console exec /lib/systemd/systemd-networkd")

    def start_network_manager(self):
        self.write({"/run/NetworkManager/test.conf": "[main]\nplugins=keyfile\ndns=none\n"
                    "auth-polkit=false\nhostname-mode=none\n"})
        self.host.run("mkdir -p /run/dbus; chmod 600 /etc/NetworkManager/system-connections/*")
        bus = self.host.start("dbus-daemon --system --nofork --nopidfile --print-address")
        bus.wait_output("unix:")
        return self.host.start("NetworkManager --debug --config=/run/NetworkManager/test.conf")

    def assert_port_works(self, mtu=65520):
        self._assert_works("ib0", PORT_NETWORK, mtu)

    def assert_child_works(self, dev):
        self._assert_works(dev, CHILD_NETWORK, 9000)
        child = link(self.host, dev)
        assert (child["link"], child["linkinfo"]["info_data"]["key"]) == ("ib0", hex(PKEY))

    def _assert_works(self, dev, network, mtu):
        mode, transport, mtu = ("connected", "rc", mtu) if self.can_connect else (
            "datagram", "ud", UD_MTU)
        wait_for(lambda: f"{network}.1" in addresses(self.host, dev), f"an address on {dev}", 120)
        self.host.wait_carrier(dev)
        # A manager may set the MTU after the address.
        wait_for(lambda: self.host.get("mtu", dev) == str(mtu), f"MTU {mtu} on {dev}")
        assert link(self.host, dev)["linkinfo"]["info_data"]["mode"] == mode
        before = self.host.counters()
        if self.host.driver == "intree":
            # It drops what it cannot hold while it connects, so that a single ping may be lost.
            traffic.tcp(self.host, self.peer, f"{network}.2", size=1 << 16)
        self.host.ping(f"{network}.2", "-M", "do", size=mtu - 28)
        assert before.delta()[f"{transport}_tx_bytes"] >= mtu


@pytest.fixture
def site(request, fabric):
    with ExitStack() as cleanup:
        cleanup.callback(fabric.guest.run, f"rm -rf {STATE}")
        yield Site(fabric, request.param, cleanup)
        fabric.end_processes()


@each_driver(second_tier)
def test_udev_sets_up_a_port_and_a_child(site):
    site.write(manual.settings("udev", "A child from udev"))
    with output_on_failure(site.start_udev()):
        site.host.run("udevadm settle")
        start(site.host, "ib0", f"{PORT_NETWORK}.1/24")
        start(site.host, CHILD, f"{CHILD_NETWORK}.1/24")
        site.assert_port_works()
        site.assert_child_works(CHILD)


@each_driver(second_tier)
def test_network_manager_brings_up_a_port_and_a_child(site):
    site.write(manual.settings("NetworkManager"))
    site.start_udev()
    manager = site.start_network_manager()
    with output_on_failure(manager):
        if not site.can_connect:
            manager.wait_output("Activation: failed for connection 'ib0'", 120)
            manager.wait_output(f"Activation: failed for connection '{CHILD}'", 120)
            assert not addresses(site.host)
            return
        site.assert_port_works()
        site.assert_child_works(CHILD)
        site.host.run(f"nmcli connection delete {CHILD}")
        wait_for(lambda: CHILD not in interfaces(site.host), "the child to go")


@each_driver()
def test_networkd_brings_up_a_port_and_a_child_and_gets_a_lease(site):
    site.write(manual.settings("udev", "systemd-networkd") | {
        "/run/systemd/network/10-ib0.network.d/lease.conf":
            "[Network]\nDHCP=ipv4\n[DHCPv4]\nUseHostname=no\n",
        "/run/systemd/network/10-storage.netdev.d/umcast.conf":
            "[IPoIB]\nIgnoreUserspaceMulticastGroups=yes\n"})
    site.start_udev()
    server = site.peer.start("dnsmasq --no-daemon --conf-file=/dev/null --port=0 --no-ping "
                             "--leasefile-ro --interface=ib0 --dhcp-range=192.0.2.9,192.0.2.9")
    server.wait_output("IP range")
    manager = site.start_networkd()
    with output_on_failure(manager, server):
        if not site.can_connect:
            manager.wait_output("ib0: Could not create stacked netdev", 120)
            manager.wait_output("ib0: Failed\n")
            assert "storage" not in interfaces(site.host)
            return
        site.assert_port_works()
        wait_for(lambda: "192.0.2.9" in addresses(site.host), "a lease", 120)
        site.assert_child_works("storage")
    child = link(site.host, "storage")
    assert int(child["linkinfo"]["info_data"]["umcast"]) == 1
    assert child["address"][12:] == site.host.get("address")[12:]


@each_driver(second_tier)
def test_netplan_brings_up_a_port(site):
    site.write(manual.settings("udev", "netplan"))
    # What systemd runs at boot, and `netplan generate` after seconds of starting Python.
    site.host.run("/usr/libexec/netplan/generate")
    site.start_udev()
    with output_on_failure(site.start_networkd()):
        site.assert_port_works(mtu=9000)


@each_driver(second_tier)
def test_ifupdown_brings_up_a_port_and_a_child(site):
    site.write(manual.settings("ifupdown") |
               {"/etc/network/interfaces": "source /etc/network/interfaces.d/*\n"})
    site.host.run("mkdir -p /run/network; ifup --all")
    site.assert_port_works()
    site.assert_child_works(CHILD)
    site.host.run(f"ifdown {CHILD}")
    wait_for(lambda: CHILD not in interfaces(site.host), "the child to go")
