# SPDX-License-Identifier: GPL-2.0
"""Arranging and observing the way that packets take."""

import re

from tests.bed.vm import Counters, traffic, wait_for

RC_FLAG, UC_FLAG = 0x80, 0x40
CONNECTED_MTU = 65520
TRANSPORTS = ("ud", "rc", "uc")
both_versions = (4, 6)


def connections(host):
    """The adapter's RC and UC QPs."""
    return [qp for qp in host.adapter.table("qps") if qp["type"] in ("rc", "uc")]


def attached_groups(host):
    """Whether the switch routes it here, for each MGID that a QP is attached to."""
    return {group["mgid"]: group["routed"] == "1" for group in host.adapter.table("groups")}


def address_flags(host):
    return int(host.get("address")[:2], 16)


def transports(counted, kind, direction="tx"):
    """Those on which the fabric counted a message of this kind."""
    return {name for name in TRANSPORTS if counted[f"{name}_{direction}_{kind}"]}


def connect(source, sink, transport="rc"):
    """Send datagrams until they take a connection."""
    before = source.counters()
    probe = traffic.Endpoint(source, "udp-send", sink.ipv4, size=64, gap_us=10000)
    wait_for(lambda: before.delta()[f"{transport}_tx_udp"], f"a connection to {sink.name}")
    probe.process.kill()


def set_queues(count, *hosts):
    for host in hosts:
        host.run(f"ethtool -L ib0 combined {count}")


def qdisc_backlog(host):
    return sum(qdisc["qlen"] for qdisc in host.run("tc -s -j qdisc show dev ib0 root").json())


def ip_batch(shell, *commands):
    shell.run("ip -batch -", stdin="".join(f"{command}\n" for command in commands))


def treat_as_datagram_only(host, peer):
    """Give the host static neighbours for the peer, with no flag in their address."""
    address = "00" + peer.get("address")[2:]
    ip_batch(host, *(f"neigh replace {peer.address(version)} lladdr {address} dev ib0"
                     for version in both_versions))


def path_mtu(shell, address):
    """What the stack has learnt, or None."""
    found = re.search(r" mtu (\d+)", shell.run(["ip", "route", "get", address]).stdout)
    return found and int(found[1])


def forget_path_mtus(shell):
    shell.sysctl("net.ipv4.route.flush", 1)
    shell.run("ip -6 route flush cache")


def stack_counters(shell):
    """/proc/net/snmp and snmp6, with names such as UdpNoPorts and Udp6NoPorts."""
    def read():
        rows = [line.split() for line in shell.read("/proc/thread-self/net/snmp").splitlines()]
        ipv4 = [f"{names[0][:-1]}{name} {value}" for names, values in zip(rows[::2], rows[1::2])
                for name, value in zip(names[1:], values[1:])]
        return "\n".join([*ipv4, shell.read("/proc/thread-self/net/snmp6").expandtabs()])

    return Counters(read)


def udp_counter(version, name):
    return f"Udp{'6' if version == 6 else ''}{name}"


class Lan:
    """A machine on an Ethernet without offloads, which `router` joins to `peer`'s fabric."""

    def __init__(self, fabric, router, peer, mtu):
        fabric.guest.modprobe("veth")
        self.shell = fabric.namespace("lan")
        router.run(f"ip link add eth0 mtu {mtu} type veth peer name eth0 mtu {mtu} netns lan")
        for number, end in enumerate((router, self.shell), 1):
            end.run("ethtool -K eth0 rx off tx off sg off tso off gso off")
            end.add_address(f"198.51.100.{number}/24", "eth0")
            end.add_address(f"2001:db8:1::{number}/64", "eth0")
            end.up("eth0")
        for end in router, self.shell:
            end.wait_carrier("eth0")
        router.sysctl("net.ipv4.ip_forward", 1)
        router.sysctl("net.ipv6.conf.all.forwarding", 1)
        ip_batch(self.shell, "route add 192.0.2.0/24 via 198.51.100.1",
                 "route add 2001:db8::/64 via 2001:db8:1::1")
        ip_batch(peer, f"route add 198.51.100.0/24 via {router.ipv4}",
                 f"route add 2001:db8:1::/64 via {router.ipv6}")
        for version in both_versions:
            self.shell.ping(peer.address(version))

    @staticmethod
    def address(version):
        return {4: "198.51.100.2", 6: "2001:db8:1::2"}[version]
