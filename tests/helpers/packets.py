# SPDX-License-Identifier: GPL-2.0
"""Building IP packets byte by byte, and reading those that arrive, with tests/bin/rawip."""

import struct
from dataclasses import dataclass
from ipaddress import ip_address
from socket import IPPROTO_FRAGMENT, IPPROTO_TCP, IPPROTO_UDP

from tests.bed.vm import wait_for

DF, MF = 0x4000, 0x2000
UNUSED_PORT = 9


def _with_checksum(source, destination, protocol, segment, at, damage):
    data = (ip_address(source).packed + ip_address(destination).packed +
            struct.pack("!HH", protocol, len(segment)) + segment + bytes(len(segment) % 2))
    checksum = 0xffff - int.from_bytes(data, "big") % 0xffff
    segment = segment[:at] + struct.pack("!H", checksum) + segment[at + 2:]
    return segment[:-1] + bytes([segment[-1] ^ damage])


def _filler(size):
    return bytes(n % 251 for n in range(size))


def udp(source, destination, size, damage=False):
    header = struct.pack("!HHHH", UNUSED_PORT, UNUSED_PORT, 8 + size, 0)
    return _with_checksum(source, destination, IPPROTO_UDP, header + _filler(size), 6, damage)


def tcp(source, destination, size, damage=False, seq=1):
    header = struct.pack("!HHIIBBHI", UNUSED_PORT, UNUSED_PORT, seq, 1, 5 << 4, 0x10, 1000, 0)
    return _with_checksum(source, destination, IPPROTO_TCP, header + _filler(size), 16, damage)


def ip(source, destination, payload, protocol=IPPROTO_UDP, options=b"", df=False, ident=1,
       offset=0, more=False):
    """The kernel fills in an IPv4 header's checksum."""
    addresses = ip_address(source).packed + ip_address(destination).packed
    if ip_address(source).version == 4:
        return struct.pack("!BBHHHBBH", 0x45 + len(options) // 4, 0,
                           20 + len(options) + len(payload), ident,
                           DF * df | MF * more | offset // 8, 64, protocol,
                           0) + addresses + options + payload
    if offset or more:
        payload = struct.pack("!BxHI", protocol, offset | more, ident) + payload
        protocol = IPPROTO_FRAGMENT
    return struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64) + addresses + payload


def send(shell, *packets):
    shell.run(["rawip", "send", *(packet.hex() for packet in packets)])


@dataclass
class Arrival:
    length: int
    checksum: str
    protocol: int
    payload_length: int
    ident: int = 0
    offset: int = 0
    more: bool = False
    df: bool = False
    options: bytes = b""


def _parse(line):
    length, checksum, start = line.split()
    length, start = int(length), bytes.fromhex(start)
    if start[0] >> 4 == 4:
        header_length = (start[0] & 15) * 4
        ident, flags = struct.unpack_from("!HH", start, 4)
        return Arrival(length, checksum, start[9], length - header_length, ident,
                       flags % MF * 8, bool(flags & MF), bool(flags & DF), start[20:header_length])
    if start[6] != IPPROTO_FRAGMENT:
        return Arrival(length, checksum, start[6], length - 40)
    protocol, place, ident = struct.unpack_from("!BxHI", start, 40)
    return Arrival(length, checksum, protocol, length - 48, ident, place & ~7, bool(place & 1))


class Watch:
    """The unicast packets that an interface hands to the stack from now on."""

    def __init__(self, shell, dev="ib0"):
        self._process = shell.start(["rawip", "watch", dev])
        self._process.wait_output("ready")

    def _seen(self, protocol):
        arrivals = map(_parse, self._process.stdout.split("\n")[:-1])
        return [arrival for arrival in arrivals if arrival.protocol == protocol]

    def take(self, size, protocol=IPPROTO_UDP):
        """Stop once the IP payloads of this protocol add up to `size`, and return the packets."""
        wait_for(lambda: sum(arrival.payload_length for arrival in self._seen(protocol)) >= size,
                 f"{size} bytes of protocol {protocol}")
        self._process.kill()
        return self._seen(protocol)
