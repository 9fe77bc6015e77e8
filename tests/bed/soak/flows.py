# SPDX-License-Identifier: GPL-2.0
"""Checked traffic that runs through the whole soak."""

from ..vm import Host, traffic, wait_for
from .classes import BULK, URGENT

GROUP = "239.192.0.1"
# No fault ends a flow; the soak judges whether it moves.
ENDLESS = {"timeout": 10**6}
DATAGRAM_GAP_US = 150_000
STREAM_GAP_US = 700_000
# One might have been on its way, or held, from before.
DATAGRAMS_AS_PROOF = 2
MAX_STILL_ROUNDS = 3
# TCP's own timer backs off to two minutes.
STREAM_TIMEOUT = 150


class WrongBytes(Exception):
    """A receiver got something that was not sent."""


def _checked(name: str, tally: traffic.Tally) -> traffic.Tally:
    if tally.corrupt:
        raise WrongBytes(f"{name}: {tally}")
    return tally


class Datagrams:
    """Paced UDP. Unlike TCP it never backs off, so it shows when the driver is back."""

    def __init__(self, source: Host, sink: Host, address: str, size: int, burst: int = 1,
                 priority: int = 0) -> None:
        self.name = f"UDP of {size} bytes from {source.name} to {address} on {sink.name}"
        self._source, self._sink, self._address, self._size = source, sink, address, size
        self._burst, self._priority = burst, priority
        self._start()

    def _interfaces(self) -> list[str]:
        return [host.get("ifindex") + host.get("address")[2:11]
                for host in (self._source, self._sink)]

    def _start(self) -> None:
        self._bound_to = self._interfaces()
        self._receiver = traffic.Endpoint(self._sink, "udp-recv", self._address, **ENDLESS)
        self._sender = traffic.Endpoint(self._source, "udp-send", self._address, **ENDLESS,
                                        port=self._receiver.port, size=self._size,
                                        burst=self._burst, gap_us=DATAGRAM_GAP_US,
                                        priority=self._priority)

    def follow_interfaces(self) -> None:
        """A multicast socket dies with the interface that it names."""
        if self._address == GROUP and self._bound_to != self._interfaces():
            self.finish()
            self._start()

    def received(self) -> int:
        return _checked(self.name, self._receiver.progress()).packets

    def finish(self) -> int:
        self._sender.process.kill()
        return _checked(self.name, self._receiver.stop(check=False)).bytes


class Stream:
    """Paced TCP."""

    def __init__(self, source: Host, sink: Host, address: str, priority: int = 0) -> None:
        self.name = f"TCP from {source.name} to {address} on {sink.name}"
        self._stream = traffic.Stream(source, sink, address, **ENDLESS, gap_us=STREAM_GAP_US,
                                      priority=priority)

    def received(self) -> int:
        return _checked(self.name, self._stream.receiver.progress()).bytes

    def finish(self) -> int:
        # TCP gives up on a closed socket that is still backing off, and its peer never hears.
        self._stream.wait_progress(1, timeout=300)
        return _checked(self.name, self._stream.finish()).bytes


class SlowFlow:
    """TCP's backoff may outlast a round, and so may the in-tree driver's. But not several."""

    def __init__(self, flow: Stream | Datagrams) -> None:
        self.flow = flow
        self._seen = self._still_rounds = 0

    def _has_moved(self) -> bool:
        before, self._seen = self._seen, self.flow.received()
        return self._seen > before

    def check(self) -> None:
        self._still_rounds = 0 if self._has_moved() else self._still_rounds + 1
        if self._still_rounds > MAX_STILL_ROUNDS:
            wait_for(self._has_moved, self.flow.name, STREAM_TIMEOUT)
            self._still_rounds = 0


class Flows:
    """Between our three hosts: UDP round the ring, TCP against it, and a multicast group.

    Each in-tree host exchanges traffic with ours too.
    """

    def __init__(self, ours: list[Host], intree: list[Host]) -> None:
        (first, second, third), (connected, datagram) = ours, intree
        self.datagrams = [Datagrams(first, second, second.ipv4, 1000, priority=URGENT),
                          Datagrams(second, third, third.ipv6, 5000, priority=BULK),
                          Datagrams(third, first, first.ipv4, 9000, priority=BULK),
                          Datagrams(first, third, GROUP, 3000, priority=BULK),
                          # Small and in bursts, so that they are bundled.
                          Datagrams(second, first, first.ipv4, 50, burst=12)]
        slow: list[Stream | Datagrams] = [
            Stream(second, first, first.ipv6, priority=BULK), Stream(third, second, second.ipv4),
            Stream(first, connected, connected.ipv4, priority=URGENT),
            Datagrams(connected, third, third.ipv4, 1200),
            Datagrams(second, datagram, datagram.ipv6, 4000, priority=URGENT)]
        self._slow = [SlowFlow(flow) for flow in slow]

    def check_slow_ones(self) -> None:
        for each in self._slow:
            each.check()

    def wait_moving(self, timeout: float) -> None:
        """Wait until new datagrams have arrived in every flow."""
        goals = {flow: flow.received() + DATAGRAMS_AS_PROOF for flow in self.datagrams}

        def all_reached() -> bool:
            for flow in [flow for flow, goal in goals.items() if flow.received() >= goal]:
                del goals[flow]
            return not goals

        try:
            wait_for(all_reached, "traffic to come back", timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}: {', '.join(flow.name for flow in goals)}") from None

    def finish(self) -> int:
        """Stop, and return how many bytes arrived and were checked."""
        return (sum(each.flow.finish() for each in self._slow) +
                sum(flow.finish() for flow in self.datagrams))
