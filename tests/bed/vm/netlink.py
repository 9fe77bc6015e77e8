# SPDX-License-Identifier: GPL-2.0
"""The few rtnetlink requests that set a host up. Running ip(8) would cost a fork each."""

import ipaddress
import os
import socket
import struct

from .shell import Shell

RTM_GETLINK, RTM_SETLINK, RTM_NEWADDR = 18, 19, 20
NLM_F_REQUEST, NLM_F_ACK, NLM_F_REPLACE_CREATE = 0x1, 0x4, 0x500
IFLA_IFNAME, IFLA_NET_NS_FD = 3, 28
IFLA_GSO_MAX_SIZES, IFLA_GRO_MAX_SIZES = (41, 63), (58, 64)
IFA_LOCAL, IFA_BROADCAST, IFA_F_NODAD = 2, 4, 2
IFF_UP = 1


def _pack(shell: Shell, layout: str, *values: int) -> bytes:
    return struct.pack(shell.channel.byte_order + layout, *values)


def _attribute(shell: Shell, kind: int, value: bytes | int) -> bytes:
    data = value if isinstance(value, bytes) else _pack(shell, "I", value)
    return _pack(shell, "HH", 4 + len(data), kind) + data + bytes(-len(data) % 4)


def _link(shell: Shell, name: str, index: int = 0, flags: int = 0, change: int = 0) -> bytes:
    return (_pack(shell, "IiII", 0, index, flags, change) +
            _attribute(shell, IFLA_IFNAME, name.encode() + b"\0"))


def _send(shell: Shell, kind: int, flags: int, body: bytes) -> bytes:
    header = _pack(shell, "IHHII", 16 + len(body), kind, NLM_F_REQUEST | flags, 1, 0)
    return shell.call("netlink", "", header + body)[1]


def _request(shell: Shell, what: str, kind: int, body: bytes, flags: int = 0) -> None:
    answer = _send(shell, kind, NLM_F_ACK | flags, body)
    error, = struct.unpack_from(f"{shell.channel.byte_order}i", answer, 16)
    if error:
        raise OSError(-error, os.strerror(-error), what)


def set_up(shell: Shell, name: str, up: bool) -> None:
    _request(shell, f"set {name} {'up' if up else 'down'}", RTM_SETLINK,
             _link(shell, name, flags=IFF_UP if up else 0, change=IFF_UP))


def move(shell: Shell, index: int, netns_fd: int, name: str) -> None:
    body = _link(shell, name, index) + _attribute(shell, IFLA_NET_NS_FD, netns_fd)
    _request(shell, f"move interface {index}", RTM_SETLINK, body)


def set_offload_sizes(shell: Shell, name: str, gso: int, gro: int) -> None:
    """For IPv6 and IPv4. Debian 12's ip(8) does not know the second; old kernels ignore it."""
    body = _link(shell, name)
    for kinds, size in (IFLA_GSO_MAX_SIZES, gso), (IFLA_GRO_MAX_SIZES, gro):
        body += b"".join(_attribute(shell, kind, size) for kind in kinds)
    _request(shell, f"set the offload sizes of {name}", RTM_SETLINK, body)


def add_address(shell: Shell, index: int, cidr: str) -> None:
    address = ipaddress.ip_interface(cidr)
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    body = _pack(shell, "BBBBI", family, address.network.prefixlen, IFA_F_NODAD, 0, index)
    body += _attribute(shell, IFA_LOCAL, address.packed)
    if address.version == 4:
        body += _attribute(shell, IFA_BROADCAST, address.network.broadcast_address.packed)
    _request(shell, f"add {cidr}", RTM_NEWADDR, body, NLM_F_REPLACE_CREATE)


def sync_link_state(shell: Shell, name: str) -> None:
    """The kernel acts on carrier changes once a second, but at once for a link asked about."""
    _send(shell, RTM_GETLINK, 0, _link(shell, name))
