# SPDX-License-Identifier: GPL-2.0
"""Debian's own programs on top of the driver."""

import ipaddress
import re
import textwrap
from contextlib import contextmanager, suppress

import pytest

from admin import CHILD, PKEY, add_child, installed, interfaces
from marks import on, second_tier
from tools.vm import traffic, wait_for

pytestmark = on("6.12", full=["6.1", "7.3"])

WORK = "/run/host-software"
RULES = "/run/udev/rules.d"
NETWORKD = "/run/systemd/network"


@pytest.fixture
def configure(fabric):
    """configure(path, text) writes a file. The daemons' files are removed after the test."""
    guest = fabric.guest
    guest.run(f"mkdir -p {WORK}/profiles {NETWORKD} {RULES} /run/dbus")

    def write(path, text):
        guest.write(path, textwrap.dedent(text))
        return path

    yield write
    fabric.end_processes()
    guest.run(f"rm -rf {WORK} /run/systemd /run/udev /run/dbus /run/NetworkManager")


@contextmanager
def output_on_failure(*processes):
    try:
        yield
    except Exception:
        for process in processes:
            print(process.stdout, process.stderr)
        raise


def start_udev(host):
    """Both network managers wait until udev has seen an interface."""
    host.run("systemd-sysusers")
    host.start("/lib/systemd/systemd-udevd --resolve-names=never")
    wait_for(lambda: host.exists("/run/udev/control"), "udev to listen")
    host.run("udevadm control --ping --timeout=60")
    record = f"/run/udev/data/n{host.get('ifindex')}"
    host.set("uevent", "add")
    wait_for(lambda: host.exists(record), "udev to see ib0")


def addresses(host, dev="ib0"):
    if not host.exists(f"/sys/class/net/{dev}"):
        return []
    return [entry["local"] for entry in host.run(f"ip -j address show {dev}").json()[0]["addr_info"]
            if not entry.get("tentative")]


def managed_and_peer(fabric):
    managed, peer = installed(fabric, up=False, addresses=False)
    peer.set_mode("connected")
    peer.add_address("192.0.2.2/24")
    fabric.bring_up(peer)
    start_udev(managed)
    return managed, peer


def assert_connected_mode_works(managed, peer, child):
    add_child(peer, "198.51.100.2/24")
    peer.set_mode("connected", dev=CHILD)
    for dev, network, mtu in ("ib0", "192.0.2", 65520), (child, "198.51.100", 32000):
        wait_for(lambda: f"{network}.1" in addresses(managed, dev), f"an address on {dev}", 120)
        managed.wait_carrier(dev)
        assert (managed.get("mode", dev), int(managed.get("mtu", dev))) == ("connected", mtu)
        before = managed.counters()
        managed.ping(f"{network}.2", "-M", "do", size=mtu - 28)
        assert before.delta()["rc_tx_bytes"] >= mtu
    assert (managed.get("parent", child), managed.get("pkey", child)) == ("ib0", f"{PKEY:#x}")


@second_tier
def test_network_manager_brings_up_a_port_and_a_child(fabric, configure):
    managed, peer = managed_and_peer(fabric)
    # It writes the P_Key without the membership bit, and expects that in the child's name.
    child = f"ib0.{PKEY & 0x7fff:04x}"
    for name, options, address in [
            ("ib0", "mtu=65520", "192.0.2.1/24"),
            (child, f"mtu=32000\nparent=ib0\np-key={PKEY & 0x7fff}", "198.51.100.1/24")]:
        configure(f"{WORK}/profiles/{name}", "\n".join([
            f"[connection]\nid={name}\ntype=infiniband\ninterface-name={name}",
            f"[infiniband]\ntransport-mode=connected\n{options}",
            f"[ipv4]\nmethod=manual\naddress1={address}\n[ipv6]\nmethod=disabled\n"]))
    settings = configure(f"{WORK}/NetworkManager.conf", f"""
        [main]
        plugins=keyfile
        dns=none
        auth-polkit=false
        hostname-mode=none
        [keyfile]
        path={WORK}/profiles
        """)
    managed.run(f"chmod 600 {WORK}/profiles/*")
    managed.start("dbus-daemon --system --nofork --nopidfile --print-address").wait_output("unix:")
    manager = managed.start(f"NetworkManager --debug --config={settings} --state-file={WORK}/state")
    with output_on_failure(manager):
        assert_connected_mode_works(managed, peer, child)
        managed.run(f"nmcli connection delete {child}")
        wait_for(lambda: interfaces(managed) == {"ib0"}, "the child to go")


def test_networkd_brings_up_a_port_and_a_child_and_gets_a_lease(fabric, configure):
    # systemd 252 ignores [IPoIB] in a .network file, so a port gets its mode from udev.
    configure(f"{RULES}/70-ipoib.rules", """
        SUBSYSTEM=="net", KERNEL=="ib0", ATTR{type}=="32", ATTR{dev_port}=="0", \\
            KERNELS=="ibsim.*", ATTR{mode}="connected"
        """)
    configure(f"{NETWORKD}/10-port.network", """
        [Match]
        Name=ib0
        [Link]
        MTUBytes=65520
        [Network]
        DHCP=ipv4
        IPoIB=storage
        [DHCPv4]
        UseHostname=no
        """)
    configure(f"{NETWORKD}/10-child.netdev", f"""
        [NetDev]
        Name=storage
        Kind=ipoib
        MTUBytes=32000
        [IPoIB]
        PartitionKey={PKEY:#x}
        Mode=connected
        IgnoreUserspaceMulticastGroups=yes
        """)
    configure(f"{NETWORKD}/10-child.network", """
        [Match]
        Name=storage
        [Network]
        Address=198.51.100.1/24
        """)
    managed, peer = managed_and_peer(fabric)
    server = start_dnsmasq(peer, "--dhcp-range=192.0.2.1,192.0.2.1")
    manager = managed.start("SYSTEMD_LOG_TARGET=console exec /lib/systemd/systemd-networkd")
    with output_on_failure(manager, server):
        assert_connected_mode_works(managed, peer, "storage")
    assert "DHCPACK(ib0) 192.0.2.1" in server.stderr
    assert managed.get("umcast", "storage") == "1"
    assert managed.get("address", "storage")[12:] == managed.get("address")[12:]


def start_dnsmasq(host, *options):
    server = host.start(["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--no-ping",
                         "--leasefile-ro", "--interface=ib0", *options])
    server.wait_output("IP range")
    return server


def test_slaac_makes_addresses_from_the_port_guid(fabric, configure):
    router, host = installed(fabric, up=False, addresses=False)
    router.add_address("2001:db8::1/64")
    router.sysctl("net.ipv6.conf.all.forwarding", 1)
    host.sysctl("net.ipv6.conf.ib0.accept_dad", 1)
    fabric.bring_up(router, host)
    settings = configure(f"{WORK}/radvd.conf", """
        interface ib0 { AdvSendAdvert on; MinRtrAdvInterval 3; MaxRtrAdvInterval 4;
                        prefix 2001:db8::/64 {}; };
        """)
    daemon = router.start(f"radvd --nodaemon --logmethod stderr -C {settings} -p {WORK}/radvd.pid")
    # RFC 4391, section 8: the GUID with its universal/local bit set.
    identifier = host.adapter.guid | 1 << 57
    local, routable = (str(ipaddress.ip_address(prefix) + identifier)
                       for prefix in ("fe80::", "2001:db8::"))
    # Each address starts DAD after a random delay of its own, so either may pass first.
    with output_on_failure(daemon):
        wait_for(lambda: {local, routable} <= set(addresses(host)), "both to pass DAD", 30)
    assert set(addresses(host)) == {local, routable}
    traffic.tcp(router, host, routable, size=1 << 17)


def connected_pair(fabric):
    return installed(fabric, mode="connected")


def test_arping_gets_an_answer_and_finds_a_duplicate(shared):
    a, b = shared(connected_pair)
    answer = f"from {b.ipv4} [{b.get('address').upper()}]"
    assert f"Unicast reply {answer}" in a.run(f"arping -f -w 30 -I ib0 {b.ipv4}").stdout
    # This also takes an announcement of the new interface for an answer.
    duplicate = a.run(f"arping -D -w 30 -I ib0 {b.ipv4}", check=False)
    assert duplicate.returncode == 1 and answer in duplicate.stdout


def test_tcpdump_decodes_both_directions_and_each_packet_type(shared):
    a, b = shared(connected_pair)
    traffic.join(a, b, "239.1.2.3")
    capture = b.start("tcpdump -i ib0 -Z root -n -e -l -B 32768 --immediate-mode")
    capture.wait_output("listening on ib0")
    a.run("ip neigh flush dev ib0")
    a.ping(b, "-M", "do", size=60000)
    for address in "192.0.2.255", "239.1.2.3":
        a.start(f"ping -b -n -c 1 -I ib0 {address}")
    for pattern in [r" B .*Request who-has 192.0.2.2 tell 192.0.2.1",
                    r" In .*192.0.2.1 > 192.0.2.2: ICMP echo request.* length 60008",
                    r" Out .*192.0.2.2 > 192.0.2.1: ICMP echo reply.* length 60008",
                    r" B .*192.0.2.1 > 192.0.2.255: ICMP echo request",
                    r" M .*192.0.2.1 > 239.1.2.3: ICMP echo request"]:
        with output_on_failure(capture):
            wait_for(lambda: re.search(pattern, capture.stdout), repr(pattern), 30)


def test_netconsole_is_refused_with_a_reason(fabric):
    a, b = installed(fabric, up=False)
    a.run("ip link set ib0 name console netns 1")
    fabric.guest.run("ip link set console up")
    mark = fabric.guest.mark()
    # Later kernels load the module all the same, without that target.
    with suppress(OSError):
        fabric.guest.modprobe("netconsole", netconsole=f"@{a.ipv4}/console,@{b.ipv4}/")
        fabric.guest.rmmod("netconsole")
    assert fabric.guest.log(mark, "console doesn't support polling")
