# SPDX-License-Identifier: GPL-2.0
"""Frames and CM private data, good and bad, written independently of the driver's code."""

import ipaddress
import struct
from dataclasses import dataclass

IPV4, ARP, IPV6 = 0x0800, 0x0806, 0x86dd
IPIP, TCP, UDP, GRE = 4, 6, 17, 47
SERVICE_LINUX, SERVICE_RFC = 0x10 << 56, 0x01 << 56
META, VERIFIED, KEEPALIVE = 1, 2, 4
GSO_TCP, GSO_TCP_ECN, GSO_UDP = 1, 2, 3
MORE = 1
CROSSED, OFFLOADS, MULTIQUEUE = 1, 2, 4
MAGIC, VERSION = b"IPOX", 3
# Nothing listens there, so the stack counts what reaches it as NoPorts.
CLOSED_PORT = 9
_OFFER = struct.Struct("!II4sBBBxI")


@dataclass(frozen=True)
class Offer:
    """CM private data. A plain peer leaves all after `size` zero."""

    qpn: int
    size: int
    magic: bytes = bytes(4)
    version: int = 0
    queue: int = 0
    flags: int = 0
    # The low 12 bits are the connection's QoS class, and the others are reserved.
    qos: int = 0

    def __bytes__(self) -> bytes:
        return _OFFER.pack(self.qpn, self.size, self.magic, self.version, self.queue, self.flags,
                           self.qos)

    @staticmethod
    def parse(data: bytes) -> "Offer":
        return Offer(*_OFFER.unpack_from(data))


def checksum(data: bytes) -> bytes:
    return (0xffff - int.from_bytes(data + bytes(len(data) % 2), "big") % 0xffff).to_bytes(2, "big")


def patch(data: bytes, offset: int, new: bytes) -> bytes:
    return data[:offset] + new + data[offset + len(new):]


def frame(packet: bytes, ethertype: int = IPV4, flags: int = 0) -> bytes:
    return struct.pack("!HH", ethertype, flags) + packet


def described(packet: bytes, start: int = 20, offset: int = 6, gso: int = 0, size: int = 0,
              ethertype: int = IPV4, flags: int = 0) -> bytes:
    """A frame with metadata. By default it says that an IPv4 packet's UDP checksum is undone."""
    return frame(struct.pack("!BBHHH", gso, flags, size, start, offset) + packet, ethertype, META)


def bundle(*frames: bytes) -> bytes:
    leading = (patch(each, 2, bytes([len(each)])) + bytes(-len(each) % 4) for each in frames[:-1])
    return b"".join(leading) + frames[-1]


class Packets:
    """IPv4 packets from one address to another."""

    def __init__(self, source: str, destination: str) -> None:
        self._addresses = b"".join(ipaddress.IPv4Address(a).packed for a in (source, destination))

    def ip(self, protocol: int, payload: bytes, fragment: int = 0) -> bytes:
        header = struct.pack("!BxHHHBBxx", 0x45, 20 + len(payload), 1, fragment, 64, protocol)
        header += self._addresses
        return patch(header, 10, checksum(header)) + payload

    def udp(self, size: int = 100, damaged: bool = False) -> bytes:
        datagram = struct.pack("!HHHxx", CLOSED_PORT, CLOSED_PORT, 8 + size) + bytes(size)
        pseudo = self._addresses + struct.pack("!HH", UDP, len(datagram))
        return self.ip(UDP, patch(datagram, 6, checksum(pseudo + datagram + bytes([damaged]))))

    def tcp(self, size: int = 400, words: int = 5) -> bytes:
        header = struct.pack("!HH8xBBH4x", CLOSED_PORT, CLOSED_PORT, words << 4, 0x10, 1000)
        return self.ip(TCP, header + bytes(size))

    def tunnelled(self, inner: bytes, protocol: int = IPIP, header: bytes = b"",
                  shift: int = 0, gso: int = GSO_TCP, size: int = 100) -> bytes:
        """A frame with a super-packet in a tunnel. `shift` misplaces its checksum."""
        start = 20 + len(header) + 20 + shift
        return described(self.ip(protocol, header + inner), start, 16, gso, size)


def bad_frames(packets: Packets) -> dict[str, list[bytes]]:
    """Frames that are wrong on any transport, by the counter that they belong in."""
    return {"rx_drop_short": [frame(b"")[:length] for length in range(5)],
            "rx_drop_protocol": [frame(packets.udp(size), ethertype)
                                 for ethertype in (0, 0x0008, 0x8100, 0x88b5, 0xffff)
                                 for size in (10, 1900)]}


def bad_metadata(packets: Packets) -> dict[str, bytes]:
    """Frames that are wrong on a connection with offloads."""
    udp, tcp = packets.udp(400), packets.tcp()
    endless_ipv6 = struct.pack("!IHBB32xBB6x", 6 << 28, 8, 60, 64, UDP, 255)
    return {
        "an unknown flag": frame(udp, flags=0x80),
        "two flags": frame(udp, flags=META | VERIFIED),
        "a keepalive with another flag": frame(udp, flags=KEEPALIVE | META),
        "a bundled frame with no packet": bundle(frame(b""), frame(udp)),
        "a bundled frame past the end": frame(udp[:100], flags=200 << 8),
        "a bundle without its last frame": bundle(frame(packets.udp(101)), b""),
        "a bundle above 4096 bytes": bundle(frame(packets.udp()), frame(packets.udp(3933))),
        "metadata cut short": described(b"")[:-1],
        "metadata and no packet": described(b""),
        "not IP": described(udp, ethertype=ARP),
        "IPv4 called IPv6": described(udp, start=40, ethertype=IPV6),
        "an IP header cut short": described(udp[:19]),
        "an IP header of four words": described(patch(udp, 0, b"\x44")),
        "IPv6 options past the end": described(endless_ipv6, start=48, ethertype=IPV6),
        "a fragment": described(packets.ip(UDP, udp[20:], fragment=0x2000)),
        "a checksum in the IP header": described(udp, start=4),
        "an inner checksum without segments": described(udp, start=56),
        "an odd start": described(udp, start=21),
        "an odd offset": described(udp, offset=7),
        "a start past the end": described(udp, start=0xfffe),
        "an offset past the end": described(udp, offset=len(udp) - 20),
        "a checksum past what arrived": described(udp[:100], offset=200),
        "a segment size without a type": described(udp, size=100),
        "an unknown type": described(tcp, offset=16, gso=4, size=100),
        "UDP called TCP": described(udp, gso=GSO_TCP, size=100),
        "TCP called UDP": described(tcp, offset=16, gso=GSO_UDP, size=100),
        "segments with another checksum": described(tcp, offset=6, gso=GSO_TCP, size=100),
        "segments of no size": described(udp, gso=GSO_UDP),
        "tiny TCP segments": described(tcp, offset=16, gso=GSO_TCP_ECN, size=7),
        "the size that means 'by fragments'": described(tcp, offset=16, gso=GSO_TCP, size=0xffff),
        "too many UDP segments": described(udp, gso=GSO_UDP, size=1),
        "a TCP header of four words":
            described(packets.tcp(words=4), offset=16, gso=GSO_TCP, size=100),
        "TCP options past the end":
            described(packets.tcp(10, words=15), offset=16, gso=GSO_TCP, size=100),
        "a super-packet cut short": described(tcp[:-1], offset=16, gso=GSO_TCP, size=100),
        "a super-packet with a tail": described(tcp + b"x", offset=16, gso=GSO_TCP, size=100),
        "a tunnel's checksum in the payload": packets.tunnelled(tcp, shift=20),
        "a tunnel's checksum in the inner IP header": packets.tunnelled(tcp, shift=-16),
        "a tunnel with an inner tail": packets.tunnelled(tcp + b"x"),
        "a tunnel with UDP inside": packets.tunnelled(udp),
        "a tunnel with UDP segments": packets.tunnelled(tcp, gso=GSO_UDP),
        "a tunnel with one segment": packets.tunnelled(tcp, size=400),
        "GRE with sequence numbers": packets.tunnelled(tcp, GRE, b"\x10\0\x08\0" + bytes(4)),
        "an unknown tunnel in UDP":
            packets.tunnelled(tcp, UDP, struct.pack("!HHH10x", 9, 9, 16 + len(tcp))),
    }
