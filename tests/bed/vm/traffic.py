# SPDX-License-Identifier: GPL-2.0
"""Checked traffic between hosts, with tests/bed/traffic. Options are that program's."""

import itertools
import json
import signal
from dataclasses import dataclass

from .shell import Process, Shell
from .waiting import wait_for

_ports = itertools.cycle(range(20000, 30000))


@dataclass(frozen=True)
class Tally:
    packets: int
    bytes: int
    corrupt: int
    duplicates: int
    microseconds: int
    reordered: int
    senders: int
    errors: int
    error: str


class Endpoint:
    """A running sender or receiver. With `check`, any loss, damage or error raises."""

    def __init__(self, shell: Shell, verb: str, *addresses: str, **options: object) -> None:
        self.port = options.setdefault("port", next(_ports))
        self.process: Process = shell.start(
            ["traffic", verb, *(f"{key}={value}" for key, value in options.items()), *addresses])
        if verb.endswith("recv"):
            self.process.wait_output("ready")

    def _last(self) -> Tally:
        if not self.process.stdout:
            raise RuntimeError(f"traffic gave no figures: {self.process.stderr}")
        return Tally(**json.loads(self.process.stdout.splitlines()[-1]))

    def progress(self) -> Tally:
        """A receiver's figures so far."""
        seen = self.process.stdout.count("\n")
        self.process.signal(signal.SIGUSR1)
        wait_for(lambda: self.process.stdout.count("\n") > seen or not self.process.running,
                 "the figures")
        return self._last()

    def wait(self, check: bool = True) -> Tally:
        self.process.wait(300, check)
        return self._last()

    def stop(self, check: bool = True) -> Tally:
        self.process.stop(check)
        return self._last()


def tcp(source: Shell, sink: Shell, address: str, size: int = 1 << 20, **options: object) -> Tally:
    """Carry `size` bytes to the sink's address, or raise."""
    receiver = Endpoint(sink, "tcp-recv", address, bytes=size, **options)
    Endpoint(source, "tcp-send", address, **options | {"bytes": size, "port": receiver.port}).wait()
    return receiver.wait()


def udp(source: Shell, sink: Shell, address: str, count: int = 1, check: bool = True,
        **options: object) -> Tally:
    """Carry datagrams to the sink's address, or to a group that it joins for the purpose."""
    receiver = Endpoint(sink, "udp-recv", address, count=count, **options)
    Endpoint(source, "udp-send", address,
             **options | {"count": count, "port": receiver.port}).wait(check)
    return receiver.wait(check)


def join(source: Shell, sink: Shell, group: str, **options: object) -> Endpoint:
    """Keep the sink in a group, and return once small datagrams from the source reach it."""
    member = Endpoint(sink, "udp-recv", group, **options | {"timeout": 3600})
    probe = Endpoint(source, "udp-send", group,
                     **options | {"port": member.port, "size": 64, "gap_us": 20000})
    wait_for(lambda: member.progress().packets, f"datagrams to reach {group}")
    probe.process.kill()
    return member


class Stream:
    """A TCP stream that runs until finish()."""

    def __init__(self, source: Shell, sink: Shell, address: str, **options: object) -> None:
        self.receiver = Endpoint(sink, "tcp-recv", address, **options)
        self.sender = Endpoint(source, "tcp-send", address,
                               **options | {"port": self.receiver.port})
        self.wait_progress(1)

    def wait_progress(self, size: int = 1 << 18, timeout: float = 60) -> None:
        """Wait until this many more bytes have arrived."""
        goal = self.receiver.progress().bytes + size
        wait_for(lambda: self.receiver.progress().bytes >= goal, "the stream to move", timeout)

    def finish(self) -> Tally:
        """Raise unless every byte that was sent arrived intact."""
        sent, received = self.sender.stop(), self.receiver.wait()
        if sent.bytes != received.bytes:
            raise RuntimeError(f"{sent.bytes} bytes were sent, but {received.bytes} arrived")
        return received
