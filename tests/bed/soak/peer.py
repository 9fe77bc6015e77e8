# SPDX-License-Identifier: GPL-2.0
"""The test peer, tests/kmod/peer, on an adapter of its own."""

import itertools
from dataclasses import dataclass, replace

from ..vm import Fabric, Host, wait_for
from ..vm.opensm import MTU_CODES
from . import wire

RC, UC = 2, 3
UD_ID = 0
IPV4 = "192.0.2.99"
BUFFER_BYTES = 8192


@dataclass(frozen=True)
class Event:
    """The value is a REQ's service ID, a REJ's reason or a frame's length."""

    endpoint: int
    what: str
    value: int
    data: bytes


@dataclass(frozen=True)
class Target:
    lid: int
    guid: int
    qpn: int

    @staticmethod
    def of(host: Host) -> "Target":
        address = bytes.fromhex(host.get("address").replace(":", ""))
        return Target(host.adapter.lid, int.from_bytes(address[12:], "big"),
                      int.from_bytes(address[1:4], "big"))


class Peer:
    def __init__(self, fabric: Fabric) -> None:
        self._guest = fabric.guest
        if not self._guest.loaded("peer"):
            self._guest.load("peer")
        # Without an SRQ, its unused IPoIB interface costs nothing.
        self.adapter = fabric.plug(srq=0)
        self.adapter.wait_active()
        self._file = f"/sys/kernel/debug/peer/{self.adapter.name}"
        self._ids = itertools.count(UD_ID + 1)
        self.restart()

    def restart(self) -> None:
        """Close everything, and come back as a new interface: one with another QPN."""
        self._command("start")
        self._events: list[Event] = []
        self.qpn = self.wait("qpn").value

    @property
    def address(self) -> bytes:
        """The hardware address, with the RC flag."""
        return bytes.fromhex(f"80{self.qpn:06x}fe80{0:012x}{self.adapter.guid:016x}")

    def plain_offer(self) -> wire.Offer:
        return wire.Offer(self.qpn, BUFFER_BYTES)

    def extended_offer(self) -> wire.Offer:
        return replace(self.plain_offer(), magic=wire.MAGIC, version=wire.VERSION,
                       flags=wire.OFFLOADS | wire.MULTIQUEUE)

    def _command(self, verb: str, *numbers: int, data: bytes = b"") -> None:
        line = " ".join([verb, *(f"{number:x}" for number in numbers)])
        self._guest.write(self._file, line.encode() + b"\n" + data)

    def send_datagram(self, target: Target, frame: bytes) -> None:
        self._command("ud", target.lid, target.qpn, data=frame)

    def send(self, connection: int, frame: bytes) -> None:
        """Raises OSError unless the other adapter acknowledges it."""
        self._command("send", connection, data=frame)

    def request(self, target: Target, offer: wire.Offer | bytes, service: int = wire.SERVICE_LINUX,
                pkey: int = 0xffff, qp_type: int = RC, withhold_rtu: bool = False,
                path_mtu: int = MTU_CODES[2048], as_guid: int = 0) -> int:
        """Send a REQ, perhaps in another port's name, and return the connection's number."""
        connection = next(self._ids)
        self._command("connect", connection, target.lid, target.guid, service | target.qpn, pkey,
                      qp_type, withhold_rtu, path_mtu, as_guid, data=bytes(offer))
        return connection

    def listen(self, offer: wire.Offer, service: int = wire.SERVICE_LINUX) -> None:
        """Answer every REQ with a REP that holds the offer."""
        self._command("listen", next(self._ids), service | self.qpn, data=bytes(offer))

    def events(self, *kinds: str, on: int | None = None) -> list[Event]:
        """Those of these kinds since the restart, on one endpoint or on any."""
        for line in self._guest.read(self._file).splitlines():
            endpoint, what, value, data = line.split()
            self._events.append(Event(int(endpoint, 16), what, int(value, 16),
                                      bytes.fromhex(data[1:])))
        return [event for event in self._events
                if event.what in kinds and on in (None, event.endpoint)]

    def wait(self, *kinds: str, on: int | None = None, timeout: float = 60) -> Event:
        """The first of events()."""
        return wait_for(lambda: self.events(*kinds, on=on),
                        f"the test peer to see a {' or '.join(kinds)}", timeout)[0]
