# SPDX-License-Identifier: GPL-2.0
"""What a case can put between its hosts. Each function returns the receiver's address there."""

from ..vm import tunnel
from ..vm.host import Host

INNER_MTU = 1450
# The kernel's GRO_MAX_SIZE, which does not depend on the device.
LARGEST_GRO = 8 * 65535
_MASQUERADE = """table ip nat {
    chain out { type nat hook postrouting priority srcnat; ip daddr 198.51.100.2 masquerade; }
}"""


def in_tunnel(kind: str, a: Host, b: Host) -> str:
    tunnel.dig(kind, (a, b), (a.ipv4, b.ipv4), INNER_MTU)
    return tunnel.FAR_END[4]


def big_vxlan(a: Host, b: Host) -> str:
    """A tunnel that is bound to ib0 inherits the most that its driver lets GSO make."""
    address = in_tunnel("vxlan", a, b)
    for host in a, b:
        host.run("ip link set tun0 type vxlan dev ib0")
        link, = host.run("ip -d -j link show tun0").json()
        host.set_offload_sizes(link["tso_max_size"], LARGEST_GRO, "tun0")
    return address


def routed(a: Host, router: Host, b: Host) -> str:
    """The router has both subnets on its one interface, so both hops cross the fabric."""
    router.sysctl("net.ipv4.ip_forward", 1)
    # Else it would tell the others to go round it.
    for scope in "all", "ib0":
        router.sysctl(f"net.ipv4.conf.{scope}.send_redirects", 0)
    router.add_address("198.51.100.1/24")
    b.add_address("198.51.100.2/24")
    a.run(f"ip route add 198.51.100.0/24 via {router.ipv4}")
    b.run(f"ip route add {a.ipv4} via 198.51.100.1")
    return "198.51.100.2"


def masqueraded(a: Host, router: Host, b: Host) -> str:
    for module in "nft_chain_nat", "nft_masq":
        router.guest.modprobe(module)
    router.run("nft -f -", stdin=_MASQUERADE)
    return routed(a, router, b)


def wireguard(a: Host, b: Host) -> str:
    a.guest.modprobe("wireguard")
    for number, host in enumerate((a, b), 1):
        host.run("ip link add tun0 type wireguard")
        host.run("wg genkey | wg set tun0 listen-port 51820 private-key /dev/stdin")
        host.add_address(f"203.0.113.{number}/24", "tun0")
    for host, peer in (a, b), (b, a):
        key = peer.run("wg show tun0 public-key").stdout.strip()
        host.run(f"wg set tun0 peer {key} endpoint {peer.ipv4}:51820 allowed-ips 203.0.113.0/24")
        host.up("tun0")
    return "203.0.113.2"
