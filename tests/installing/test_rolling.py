# SPDX-License-Identifier: GPL-2.0
"""What Documentation/operating.md says of a host that changes its driver beside running peers."""

import pytest

import manual
from admin import assert_refused, interfaces, interfaces_of
from marks import second_tier, without_providers, without_rdmavt
from tests.bed.vm import build, traffic, wait_for

# Two drivers share each adapter here, and a provider serves only one.
pytestmark = [second_tier, without_providers, without_rdmavt]

ROOT = "/run/rolling"
SIZE = 1 << 17
OVERLAY = "ip link add overlay up mtu {mtu} type vxlan id 1 dstport 8472 dev ib0 remote {remote}"


def exchange_tcp(host, *peers):
    for peer in peers:
        traffic.tcp(peer, host, host.ipv4, SIZE)
        traffic.tcp(host, peer, peer.ipv4, SIZE)


def knows(peer, host):
    """Whether the peer's neighbour entry has the host's present link-layer address."""
    entry, = peer.run(f"ip -j neigh show {host.ipv4}").json()
    return entry.get("lladdr") == host.get("address")


def announce(host, *peers):
    """The manual's command for a host that has rolled back."""
    command, = manual.blocks("operating.md", "Rolling back")
    host.start(command)
    wait_for(lambda: all(knows(peer, host) for peer in peers), "arping's announcement")


def hand_over(fabric, host, driver):
    """Use the other driver's interface. Unloading a module would take a peer's away too."""
    host.run(f"ip address flush ib0; ip link set ib0 down name was-{host.driver} netns 1")
    host.driver = driver
    host.attach("connected")
    fabric.bring_up(host)


def test_peers_on_both_drivers_follow_an_upgrade_and_a_roll_back(fabric):
    host, *peers = fabric.hosts("intree", "intree", "ours", mode="connected")
    for peer in peers:
        # Only an announcement may correct an entry, and no probe of the peer's own.
        peer.sysctl("net.ipv4.neigh.ib0.delay_first_probe_time", 3600)
    exchange_tcp(host, *peers)

    hand_over(fabric, host, "ours")
    wait_for(lambda: all(knows(peer, host) for peer in peers), "the driver's announcement")
    exchange_tcp(host, *peers)

    hand_over(fabric, host, "intree")
    assert not any(knows(peer, host) for peer in peers)
    announce(host, *peers)
    exchange_tcp(host, *peers)


@pytest.fixture
def reload(fabric):
    """reload(host, driver) swaps ib_ipoib.ko, with the manual's line in modprobe.d.

    Peers stay on ipoib_ng. Our module has a tree of its own, in which depmod is quick.
    """
    guest = fabric.guest
    module = f"{ROOT}/lib/modules/{guest.kernel.release}/ib_ipoib.ko"
    image = build.Module(guest.kernel, "production").build().read_bytes()

    def swap(host, driver):
        tree = f"--dirname {ROOT}" if driver == "ours" else ""
        guest.run(f"rmmod ib_ipoib && modprobe {tree} ib_ipoib")
        host.driver = driver
        host.attach()
        fabric.bring_up(host)

    fabric.use("both")
    with manual.written(guest, manual.settings("modprobe") | {module: image}):
        guest.run(f"depmod --basedir {ROOT}")
        yield swap
    guest.run(f"rm -r {ROOT}")
    fabric.reset()
    fabric.use("none")


def mode_and_mtu(host):
    return host.get("mode"), int(host.get("mtu"))


def assert_overlay_works(host, peer, mtu):
    for number, (end, other) in enumerate([(host, peer), (peer, host)], 1):
        end.run(OVERLAY.format(mtu=mtu, remote=other.ipv4))
        end.add_address(f"203.0.113.{number}/24", "overlay")
    host.ping("203.0.113.2", "-M", "do", size=mtu - 28)
    traffic.tcp(peer, host, "203.0.113.1", SIZE)
    peer.run("ip link del overlay")


def test_a_roll_back_loses_default_mode_and_the_mtu_but_no_tcp_connection(fabric, reload):
    fabric.guest.modprobe("vxlan")
    host, peer = fabric.hosts("intree", "ours:connected")
    # Else attach() might take ipoib_ng's interface for the new module's.
    host.take(fabric.guest, *interfaces_of(fabric.guest, host.adapter.guid), "unused")
    stream = traffic.Stream(peer, host, host.ipv4, gap_us=20000)

    reload(host, "ours")
    assert mode_and_mtu(host) == ("connected", 65520)
    stream.wait_progress(SIZE)
    assert_overlay_works(host, peer, 65470)
    pod = fabric.namespace("pod")
    host.run("ip link add link ib0 name net1 type ipoib; ip link set net1 netns pod")
    assert interfaces(pod) == {"net1"}

    mark = fabric.guest.mark()
    reload(host, "intree")
    assert fabric.guest.log(mark, "unknown parameter 'default_mode' ignored")
    assert mode_and_mtu(host) == ("datagram", 2044)
    assert_refused(host, "ip link set ib0 mtu 65520", "Invalid argument")
    assert not interfaces(pod) and not host.exists("/sys/class/net/overlay")
    announce(host, peer)
    exchange_tcp(host, peer)
    stream.wait_progress(SIZE)
    stream.finish()
    host.run(OVERLAY.format(mtu=1994, remote=peer.ipv4))
    assert_refused(host, "ip link set overlay mtu 1995", "Invalid argument")
