# SPDX-License-Identifier: GPL-2.0
"""Commands and files in one of the guest's network namespaces."""

import json
import os
import re
import shlex
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .channel import Call, Channel
from .waiting import wait_for

Command = str | Sequence[object]
CALL_TIMEOUT = 120
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?\[~#\n]|^\s*(\w+=|(exit|cd|ulimit|exec|command|!)\s)")


class CommandFailed(Exception):
    """A command ended with a status other than zero."""


@dataclass(frozen=True)
class Result:
    command: str
    returncode: int
    stdout: str
    stderr: str

    def __str__(self) -> str:
        return f"`{self.command}` ended with status {self.returncode}\n{self.stdout}{self.stderr}"

    def json(self) -> Any:
        return json.loads(self.stdout)


class Process:
    """A command that runs in the background, in a process group of its own."""

    def __init__(self, channel: Channel, call: Call) -> None:
        self._channel = channel
        self._call = call

    @property
    def running(self) -> bool:
        return not self._call.finished.is_set()

    @property
    def stdout(self) -> str:
        return self._call.stdout.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self._call.stderr.decode(errors="replace")

    def signal(self, number: int) -> None:
        self._call.started.wait(CALL_TIMEOUT)
        if self._call.pid and self.running:
            call = self._channel.send("kill", "", str(self._call.pid), b"%d" % number)
            self._channel.wait(call, CALL_TIMEOUT)

    def wait(self, timeout: float = CALL_TIMEOUT, check: bool = True) -> Result:
        if not self._call.finished.wait(timeout):
            raise TimeoutError(f"killed after {timeout:.0f} s: {self.kill()}")
        result = self._result()
        if check and result.returncode:
            raise CommandFailed(str(result))
        return result

    def wait_output(self, text: str, timeout: float = 60) -> None:
        """Wait until the text has appeared on either stream."""
        def seen() -> bool:
            return text in self.stdout or text in self.stderr

        wait_for(lambda: seen() or not self.running, f"{text!r} from {self._call.what}", timeout)
        if not seen():
            raise CommandFailed(f"no {text!r}: {self._result()}")

    def stop(self, check: bool = False) -> Result:
        self.signal(signal.SIGTERM)
        return self.wait(check=check)

    def kill(self) -> Result:
        self.signal(signal.SIGKILL)
        return self._result()

    def _result(self) -> Result:
        status = self._channel.wait(self._call, 30)
        if status < 0:
            return Result(self._call.what, 127, "", os.strerror(-status))
        return Result(self._call.what, status, self.stdout, self.stderr)


def _words(command: Command) -> list[str]:
    if not isinstance(command, str):
        return [str(word) for word in command]
    # A shell costs a fork, so only a command that needs one gets one.
    return ["sh", "-ec", command] if _SHELL_SYNTAX.search(command) else shlex.split(command)


class Shell:
    """A failed file or module operation raises OSError with the guest's errno."""

    def __init__(self, channel: Channel, processes: list[Process], netns: str = "") -> None:
        self.channel = channel
        self.processes = processes
        self.netns_path = f"/run/netns/{netns}" if netns else ""

    def netns(self, name: str) -> "Shell":
        """The same operations in another named network namespace."""
        return Shell(self.channel, self.processes, name)

    def call(self, operation: str, argument: str, data: bytes = b"") -> tuple[int, bytes]:
        call = self.channel.send(operation, self.netns_path, argument, data)
        value = self.channel.wait(call, CALL_TIMEOUT)
        if value < 0:
            raise OSError(-value, os.strerror(-value), call.what)
        return value, bytes(call.stdout)

    def start(self, command: Command, stdin: str = "") -> Process:
        words = _words(command)
        data = "\0".join([*words, stdin]).encode()
        call = self.channel.send("run", self.netns_path, str(len(words)), data)
        call.what = command if isinstance(command, str) else shlex.join(words)
        process = Process(self.channel, call)
        self.processes.append(process)
        return process

    def run(self, command: Command, timeout: float = CALL_TIMEOUT, check: bool = True,
            stdin: str = "") -> Result:
        return self.start(command, stdin).wait(timeout, check)

    def read(self, path: str) -> str:
        """A file's text, without the white space around it."""
        return self.call("read", path)[1].decode(errors="replace").strip()

    def write(self, path: str, value: object) -> None:
        """One write(2) of exactly this value: no newline is added."""
        self.call("write", path, value if isinstance(value, bytes) else str(value).encode())

    def glob(self, pattern: str) -> list[str]:
        return self.call("glob", pattern)[1].decode().split("\0")[:-1]

    def exists(self, path: str) -> bool:
        return bool(self.glob(path))
