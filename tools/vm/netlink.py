# SPDX-License-Identifier: GPL-2.0
"""The few rtnetlink requests that set a host up. Running ip(8) would cost a fork each."""

import ipaddress
import os
import socket
import struct

from .shell import Shell

RTM_GETLINK, RTM_SETLINK, RTM_NEWADDR = 18, 19, 20
NLM_F_REQUEST_ACK, NLM_F_REPLACE_CREATE = 0x5, 0x500
IFLA_IFNAME, IFLA_NET_NS_FD = 3, 28
IFLA_GSO_MAX_SIZES, IFLA_GRO_MAX_SIZES = (41, 63), (58, 64)
IFA_LOCAL, IFA_BROADCAST, IFA_F_NODAD = 2, 4, 2
IFF_UP = 1


def _attribute(kind: int, data: bytes) -> bytes:
    return struct.pack("<HH", 4 + len(data), kind) + data + bytes(-len(data) % 4)


def _name(name: str) -> bytes:
    return _attribute(IFLA_IFNAME, name.encode() + b"\0")


def _request(shell: Shell, what: str, kind: int, body: bytes, flags: int = 0) -> None:
    header = struct.pack("<IHHII", 16 + len(body), kind, NLM_F_REQUEST_ACK | flags, 1, 0)
    error, = struct.unpack_from("<i", shell.call("netlink", "", header + body)[1], 16)
    if error:
        raise OSError(-error, os.strerror(-error), what)


def set_up(shell: Shell, name: str, up: bool) -> None:
    link = struct.pack("<IiII", 0, 0, IFF_UP if up else 0, IFF_UP)
    _request(shell, f"set {name} {'up' if up else 'down'}", RTM_SETLINK, link + _name(name))


def move(shell: Shell, index: int, netns_fd: int, name: str) -> None:
    body = (struct.pack("<IiII", 0, index, 0, 0) + _name(name) +
            _attribute(IFLA_NET_NS_FD, struct.pack("<I", netns_fd)))
    _request(shell, f"move interface {index}", RTM_SETLINK, body)


def set_offload_sizes(shell: Shell, name: str, gso: int, gro: int) -> None:
    """For IPv6 and IPv4. Debian 12's ip(8) does not know the second; old kernels ignore it."""
    body = bytes(16) + _name(name)
    for kinds, size in (IFLA_GSO_MAX_SIZES, gso), (IFLA_GRO_MAX_SIZES, gro):
        body += b"".join(_attribute(kind, struct.pack("<I", size)) for kind in kinds)
    _request(shell, f"set the offload sizes of {name}", RTM_SETLINK, body)


def add_address(shell: Shell, index: int, cidr: str) -> None:
    address = ipaddress.ip_interface(cidr)
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    body = struct.pack("<BBBBI", family, address.network.prefixlen, IFA_F_NODAD, 0, index)
    body += _attribute(IFA_LOCAL, address.packed)
    if address.version == 4:
        body += _attribute(IFA_BROADCAST, address.network.broadcast_address.packed)
    _request(shell, f"add {cidr}", RTM_NEWADDR, body, NLM_F_REPLACE_CREATE)


def sync_link_state(shell: Shell, name: str) -> None:
    """The kernel acts on carrier changes once a second, but at once for a link asked about."""
    header = struct.pack("<IHHII", 32 + len(_name(name)), RTM_GETLINK, 1, 1, 0)
    shell.call("netlink", "", header + bytes(16) + _name(name))
