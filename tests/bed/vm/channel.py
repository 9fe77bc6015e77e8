# SPDX-License-Identifier: GPL-2.0
"""The host's end of the channel to the guest's agent (agent/agent.c)."""

import itertools
import socket
import struct
import threading
from dataclasses import dataclass, field

DONE, STDOUT, STDERR, STARTED = range(4)


class GuestLost(Exception):
    """The guest died, or no longer answers."""


@dataclass
class Call:
    """A request, and what has come back so far."""

    what: str
    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytearray = field(default_factory=bytearray)
    pid: int = 0
    value: int | None = None
    started: threading.Event = field(default_factory=threading.Event)
    finished: threading.Event = field(default_factory=threading.Event)

    def finish(self, value: int | None) -> None:
        self.value = value
        self.finished.set()
        self.started.set()


class Channel:
    """Any number of threads may have calls under way."""

    def __init__(self, connection: socket.socket, byte_order: str) -> None:
        self.byte_order = byte_order
        self._header = struct.Struct(f"{byte_order}IIiI")
        self.hello = Call("the boot")
        self.lost = ""
        self._socket = connection
        self._ids = itertools.count(1)
        self._calls = {0: self.hello}
        # Keeps each request on the socket whole.
        self._send_lock = threading.Lock()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 120, 0))
        threading.Thread(target=self._receive, daemon=True).start()

    def send(self, operation: str, netns: str, argument: str, data: bytes) -> Call:
        body = f"{operation}\0{netns}\0{argument}\0".encode() + data
        number = next(self._ids)
        call = self._calls[number] = Call(f"{operation} {argument}")
        try:
            with self._send_lock:
                if not self.lost:
                    self._socket.sendall(self._header.pack(number, 0, 0, len(body)) + body)
        except OSError as error:
            self.abandon(f"the guest takes no requests ({error})")
        if self.lost:
            raise GuestLost(self.lost)
        return call

    def wait(self, call: Call, timeout: float) -> int:
        """The call's value. One that does not come in time means that the guest is hung."""
        if not call.finished.wait(timeout):
            self.abandon(f"the guest hung: {call.what} did not end within {timeout:.0f} s")
        if call.value is None:
            raise GuestLost(self.lost)
        return call.value

    def abandon(self, reason: str) -> None:
        self.lost = self.lost or reason
        for call in list(self._calls.values()):
            call.finish(call.value)

    def _receive(self) -> None:
        try:
            with self._socket, self._socket.makefile("rb") as stream:
                while len(header := stream.read(self._header.size)) == self._header.size:
                    number, kind, value, length = self._header.unpack(header)
                    self._deliver(number, kind, value, stream.read(length))
        except ConnectionError:
            pass
        self.abandon("the guest died")

    def _deliver(self, number: int, kind: int, value: int, data: bytes) -> None:
        call = self._calls[number]
        if kind == DONE:
            self._calls.pop(number).finish(value)
        elif kind == STARTED:
            call.pid = value
            call.started.set()
        else:
            (call.stdout if kind == STDOUT else call.stderr).extend(data)
