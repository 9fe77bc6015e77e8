# SPDX-License-Identifier: GPL-2.0
"""The rows of the table of speeds: each is a workload, and the hosts that it runs on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, partial

from ..vm import wait_for
from ..vm.host import Host
from . import networks, workloads
from .figures import Sample

# Each takes the hosts, of which the last receives.
Workload = Callable[..., Sample]


class Engine(Enum):
    """How the simulator's engine is run."""

    SHARED = "shared"
    PROMPT = "prompt"
    IN_CALLER = "caller"


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload
    unit: str = "Mbit/s"
    mode: str = "connected"
    # None leaves each host with the largest of its mode.
    mtu: int | None = 65520
    drivers: tuple[str, ...] = ("ours", "ours")
    flavour: str = "mlx"
    # For a workload that can run only once on the same hosts, or differs from start to start by
    # more than the two drivers do.
    fresh_hosts: int = 1
    timing: str | None = None
    # Only one driver is loaded, as ib_ipoib. Else `ip link add` would reach the in-tree one.
    alone: bool = False

    @property
    def engines(self) -> list[Engine]:
        """A timed fabric has no thread, and a ConnectX has no caller."""
        return list(Engine)[:1 if self.timing else 2 if self.flavour == "mlx5" else 3]

    @property
    def rival(self) -> "Case":
        rival = replace(self, name="", drivers=("intree",) * len(self.drivers))
        # The in-tree driver has no other mode on mlx5.
        return replace(rival, mode="datagram", mtu=2044) if self.flavour == "mlx5" else rival


@cache
def _tcp(megabytes: int, options: str = "", version: int = 4) -> Workload:
    return lambda a, b: workloads.tcp(a, b, b.address(version), megabytes, options)


def _tcp_over(network: Callable[..., str], megabytes: int) -> Workload:
    return lambda *hosts: workloads.tcp(hosts[0], hosts[-1], network(*hosts), megabytes)


def _in_tunnel(kind: str) -> Workload:
    return _tcp_over(partial(networks.in_tunnel, kind), 160)


def _without_gro(workload: Workload) -> Workload:
    def changed(a: Host, b: Host) -> Sample:
        b.run("ethtool -K ib0 gro off")
        return workload(a, b)

    return changed


def _udp(a: Host, b: Host) -> Sample:
    return workloads.udp(a, b, b.ipv4)


def _fan_in(*hosts: Host) -> Sample:
    return workloads.fan_in(list(hosts[:-1]), hosts[-1], 24)


def _to_peers(rounds: int, pause_ms: int) -> Workload:
    def workload(asker: Host, *peers: Host) -> Sample:
        return workloads.timed(asker, asker, "peers", rounds, pause_ms,
                               *(peer.netns_path for peer in peers), steps=rounds * len(peers))

    return workload


@cache
def _bursts(size: int, segments: int, count: int, to: str = "") -> Workload:
    return lambda a, b: workloads.bursts(a, b, size, segments, count, to)


@cache
def _writes(size: int, megabytes: int, kind: str = "writes") -> Workload:
    return lambda a, b: workloads.writes(a, b, size, megabytes, kind)


def _timed(kind: str, *arguments: int, steps: int = 1) -> Workload:
    return lambda a, b: workloads.timed(a, b, kind, *arguments, steps=steps)


_DIALS = _timed("dials", 200, steps=200)


def _over(*commands: str) -> Workload:
    """Small UDP in bursts, on the interface "upper" that each host makes with these commands."""
    def workload(a: Host, b: Host) -> Sample:
        a.guest.modprobe("bonding", max_bonds=0)
        for last_octet, host in enumerate((a, b), 1):
            host.run("set -e;" + ";".join(commands))
            host.add_address(f"198.51.100.{last_octet}/24", "upper")
            host.up("upper")
            host.wait_carrier("upper")
        wait_for(lambda: not a.ping("198.51.100.2", wait=1, check=False).returncode, "the peer")
        return workloads.bursts(a, b, 64, 1, 2000, "198.51.100.2")

    return workload


_OVER_A_BOND = _over("ip link set ib0 down", "ip address flush ib0",
                     "ip link add upper type bond mode active-backup fail_over_mac active",
                     "ip link set ib0 master upper")
_OVER_A_CHILD = _over("ip link add link ib0 name upper type ipoib mode connected")


def _ping(a: Host, b: Host) -> Sample:
    return workloads.ping(a, b.ipv4)


@cache
def _trips(size: int, after_megabytes: int = 0) -> Workload:
    return _timed("trips", size, 300, after_megabytes << 20, 0, steps=300)


def _trips_beside_streams(a: Host, b: Host) -> Sample:
    a.guest.modprobe("sch_fq_codel")
    a.run("tc qdisc replace dev ib0 root fq_codel")
    a.adapter.fault("rate", 1000)
    return workloads.timed(a, b, "trips", 1, 1, 0, 48)


def _with_peers(*action: str) -> Workload:
    return lambda a, b: workloads.with_peers(a, b, 4000, *action)


def _accelerated(name: str, workload: Workload, unit: str = "Mbit/s") -> Case:
    return Case(f"mlx5, datagram: {name}", workload, unit, "datagram", 2044, flavour="mlx5",
                fresh_hosts=3)


CASES = [
    Case("TCP, MTU 65520, 1 MiB writes", _writes(1 << 20, 128)),
    Case("TCP, MTU 65520", _tcp(384)),
    Case("TCP, MTU 65520, IPv6", _tcp(384, version=6)),
    Case("TCP, MTU 65520, 4 streams", _tcp(384, "-P 4")),
    Case("TCP, MTU 65520, 12 senders", _fan_in, drivers=("ours",) * 13),
    Case("TCP by sendfile", _writes(1 << 20, 64, "sendfile")),
    Case("TCP by splice", _writes(1 << 20, 64, "splice")),
    Case("TCP with MSG_ZEROCOPY", _writes(1 << 20, 64, "zerocopy")),
    Case("TCP, MTU 9000", _tcp(96), mtu=9000),
    Case("TCP, MTU 1500", _tcp(64), mtu=1500),
    Case("TCP in VXLAN, inner MTU 1450", _in_tunnel("vxlan")),
    Case("TCP in VXLAN, with BIG TCP on the tunnel", _tcp_over(networks.big_vxlan, 64)),
    Case("TCP in Geneve, inner MTU 1450", _in_tunnel("geneve")),
    Case("TCP in WireGuard", _tcp_over(networks.wireguard, 8)),
    Case("TCP through a router, MTU 1500", _tcp_over(networks.routed, 48), mtu=1500,
         drivers=("ours",) * 3),
    Case("TCP through a router with NAT, MTU 1500", _tcp_over(networks.masqueraded, 48), mtu=1500,
         drivers=("ours",) * 3),
    Case("UDP with GSO and GRO, 44 x 1400 bytes", _bursts(1400, 44, 320), "kpps"),
    Case("TCP, MTU 65520, gro off", _without_gro(_tcp(128))),
    Case("TCP, MTU 1500, gro off", _without_gro(_tcp(32)), mtu=1500),
    Case("UDP with GSO, gro off", _without_gro(_bursts(1400, 44, 320)), "kpps"),
    Case("TCP from an in-tree host", _tcp(384), drivers=("intree", "ours")),
    Case("TCP to an in-tree host", _tcp(384), drivers=("ours", "intree")),
    Case("sendfile to an in-tree host", _tcp(128, "-Z"), drivers=("ours", "intree")),
    Case("TCP to an in-tree host, MTU 1500", _tcp(48), mtu=1500, drivers=("ours", "intree")),
    Case("TCP, datagram, adapter with LSO", _tcp(64), mode="datagram", mtu=2044),
    Case("TCP, datagram, no offloads", _tcp(48), mode="datagram", mtu=2044, flavour="nocsum"),
    Case("Round trip, 1 byte", _trips(1), "µs"),
    Case("Round trip, 1 KiB", _trips(1024), "µs"),
    Case("Round trip, 16 KiB", _trips(16384), "µs"),
    Case("Round trip, 1 KiB, after bulk", _trips(1024, after_megabytes=32), "µs"),
    Case("Round trip beside 48 streams, 1 Gbit/s", _trips_beside_streams, "µs", fresh_hosts=3),
    Case("64 small flows", _timed("flows", 64, 10, steps=640), "µs"),
    Case("Small requests to eight peers", _to_peers(40, 0), "µs", drivers=("ours",) * 9),
    Case("Small requests to eight peers, after a pause", _to_peers(1, 2000), "µs",
         drivers=("ours",) * 9),
    Case("Answers of 1 MiB, 1 ms apart", _timed("answers", 1 << 20, 20, 1, steps=20), "µs"),
    Case("A new connection for each request", _DIALS, "µs"),
    Case("A 4 KiB request after a pause of 2 s", _timed("paused-trips", 4096, 1, 2000), "µs"),
    Case("A 64 KiB request after a pause of 2 s", _timed("paused-trips", 65536, 1, 2000), "µs"),
    Case("100 round trips after a pause of 10 s", _timed("paused-trips", 1, 100, 10000), "µs"),
    Case("A small request to a peer idle for 400 s", _timed("paused-trips", 100, 1, 400000), "µs"),
    Case("64 datagrams of 64 bytes after a pause", _timed("paused-bursts", 64, 64, 2000), "µs"),
    Case("64 datagrams of 1400 bytes after a pause", _timed("paused-bursts", 1400, 64, 2000), "µs"),
    Case("Multicast, 1400 bytes", _bursts(1400, 1, 2000, "239.1.2.3"), "kpps"),
    Case("1400-byte UDP", _bursts(1400, 1, 2000), "kpps"),
    Case("8000-byte UDP", _bursts(8000, 1, 1600), "kpps"),
    Case("13,000-byte UDP", _bursts(13000, 1, 800), "kpps"),
    Case("60,000-byte UDP", _bursts(60000, 1, 320), "kpps"),
    Case("64-byte UDP to an in-tree host", _bursts(64, 1, 4000), "kpps",
         drivers=("ours", "intree")),
    Case("64-byte UDP over a bond", _OVER_A_BOND, "kpps"),
    Case("64-byte UDP over a child", _OVER_A_CHILD, "kpps", alone=True),
    Case("64-byte UDP, connected", _udp, "kpps"),
    Case("64-byte UDP, connected, bursts of 16", _bursts(64, 1, 4000), "kpps"),
    Case("64-byte UDP, datagram", _udp, "kpps", "datagram", 2044),
    Case("ping, connected", _ping, "µs"),
    Case("ping, datagram", _ping, "µs", "datagram", 2044),
    Case("The first MiB to the first, cold peer", _timed("first", 1 << 20), "µs", fresh_hosts=3),
    Case("A small request to a cold peer", _timed("first", 100), "µs", fresh_hosts=3),
    Case("Link down, with 4,000 peer entries", _with_peers("down", "ib0"), "µs"),
    Case("A change of mode, with 4,000 peer entries",
         _with_peers("write", "/sys/class/net/ib0/mode", "datagram\n"), "µs"),
    Case("insmod", workloads.insmod, "µs", drivers=("ours",), alone=True),
    Case("In a rack: TCP, 1 MiB writes", _writes(1 << 20, 128), timing="rack"),
    Case("In a rack: round trip, 1 byte", _trips(1), "µs", timing="rack"),
    Case("In a rack: 64-byte UDP, bursts of 16", _bursts(64, 1, 4000), "kpps", timing="rack"),
    _accelerated("TCP", _tcp(128)),
    _accelerated("TCP, IPv6", _tcp(128, version=6)),
    _accelerated("TCP, 4 streams", _tcp(128, "-P 4")),
    _accelerated("UDP with GSO and GRO", _bursts(1400, 44, 320), "kpps"),
    _accelerated("64-byte UDP", _udp, "kpps"),
    _accelerated("64-byte UDP, bursts of 16", _bursts(64, 1, 4000), "kpps"),
    _accelerated("round trip, 1 byte", _trips(1), "µs"),
    _accelerated("ping", _ping, "µs"),
    Case("mlx5, connected: TCP", _tcp(128), flavour="mlx5"),
    Case("mlx5, connected: TCP, 1 MiB writes", _writes(1 << 20, 64), flavour="mlx5"),
    Case("mlx5, connected: TCP to an in-tree host", _writes(1 << 20, 32), mtu=2044,
         flavour="mlx5", drivers=("ours", "intree:datagram")),
    Case("mlx5, connected: round trip, 1 byte", _trips(1), "µs", flavour="mlx5"),
    Case("mlx5, connected: 64-byte UDP, bursts of 16", _bursts(64, 1, 4000), "kpps",
         flavour="mlx5"),
    Case("mlx5, connected: a new connection for each request", _DIALS, "µs", flavour="mlx5"),
    Case("mlx5, connected: 8000-byte UDP to an in-tree host", _bursts(8000, 1, 800), "kpps",
         mtu=None, flavour="mlx5", drivers=("ours", "intree:datagram")),
    Case("hfi1-like, datagram: TCP", _tcp(48), mode="datagram", mtu=4092, flavour="hfi1"),
]
