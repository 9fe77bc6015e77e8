# SPDX-License-Identifier: GPL-2.0
"""A tunnel between two hosts, as the interface tun0 of each."""

from collections.abc import Sequence

from .host import Namespace

# The kernel's module, and what follows `type` in `ip link add`.
KINDS = {
    "vxlan": ("vxlan", "vxlan id 7 dstport 4789 local {local} remote {remote}"),
    "vxlan-nocsum": ("vxlan", "vxlan id 7 dstport 4789 local {local} remote {remote} noudpcsum"),
    "geneve": ("geneve", "geneve id 7 remote {remote}"),
    "ipip": ("ipip", "ipip local {local} remote {remote}"),
    "sit": ("sit", "sit mode any local {local} remote {remote}"),
    "gre": ("ip_gre", "gre local {local} remote {remote} key 7"),
    "gre-csum": ("ip_gre", "gre local {local} remote {remote} csum"),
    "gretap": ("ip_gre", "gretap local {local} remote {remote}"),
    "ip6tnl": ("ip6_tunnel", "ip6tnl mode any local {local} remote {remote}"),
    "ip6gre": ("ip6_gre", "ip6gre local {local} remote {remote}"),
}
FAR_END = {4: "203.0.113.2", 6: "2001:db8:7::2"}


def dig(kind: str, ends: Sequence[Namespace], addresses: Sequence[str], mtu: int,
        relay: str = "") -> None:
    """`addresses` are those of the ends outside the tunnel. Inside, the second is FAR_END.

    With a `relay`, both ends send to that address.
    """
    module, options = KINDS[kind]
    # Else the module would add an interface of its own to every namespace.
    ends[0].guest.write("/proc/sys/net/core/fb_tunnels_only_for_init_net", 2)
    for number, (end, local, remote) in enumerate(zip(ends, addresses, addresses[::-1]), 1):
        end.guest.modprobe(module)
        end.run(f"ip link add tun0 mtu {mtu} type " +
                options.format(local=local, remote=relay or remote))
        end.add_address(f"203.0.113.{number}/24", "tun0")
        end.add_address(f"2001:db8:7::{number}/64", "tun0")
        end.up("tun0")
