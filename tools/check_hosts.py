#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Check IP over InfiniBand between two hosts, and print a report to send in.

Run it as root on both hosts, each with the other's address. It changes the interface's mode and
MTU, which disturbs other traffic, and puts them back. Exit status: 0 if all passed, 1 if not,
2 if the check could not start.
"""

import argparse
import hashlib
import ipaddress
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

ARPHRD_INFINIBAND = "32"
GROUP = "233.252.0.77"
LARGE = 60000
IP_AND_ICMP_HEADERS = 28
MIB = 1 << 20
FLOWS = 32
RC_FLAG = 0x80
KERNEL_BUG = re.compile(r"WARNING:|\bBUG\b|\bOops\b|Call Trace|NETDEV WATCHDOG")


class Unusable(Exception):
    """The check cannot start."""


class Failed(Exception):
    """One check has failed; the rest can go on."""


class PeerLost(Exception):
    """The two hosts are no longer in step."""


def run(*command: object) -> tuple[bool, str]:
    try:
        done = subprocess.run([str(word) for word in command], text=True, errors="replace",
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        return False, f"{command[0]}: {error.strerror}"
    return done.returncode == 0, done.stdout.strip()


def read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return "unknown"


def section(title: str, text: str) -> None:
    print(f"\n== {title}\n{text}".rstrip())


class Interface:
    """The IPoIB interface on whose link the peer is."""

    def __init__(self, peer: str) -> None:
        found, output = run("ip", "-json", "route", "get", peer)
        if not found:
            raise Unusable(f"no route to {peer}: {output}")
        route = json.loads(output)[0]
        self.name: str = route["dev"]
        self.sysfs = Path("/sys/class/net", self.name)
        if "type" in route or "gateway" in route or self.get("type") != ARPHRD_INFINIBAND:
            raise Unusable(f"{peer} is not another host on the link of an IPoIB interface")
        if not (self.sysfs / "mode").exists():
            raise Unusable(f"{self.name} has no mode: use a port's own interface, not a bond")
        self.address: str = route["prefsrc"]
        self.is_ours = (self.sysfs / "cm_transport").exists()

    def get(self, name: str) -> str:
        return read(self.sysfs / name)

    def set(self, name: str, value: object) -> None:
        try:
            if self.get(name) != str(value):
                (self.sysfs / name).write_text(f"{value}\n")
        except OSError as error:
            raise Failed(f"cannot set {self.name}'s {name} to {value}: {error.strerror}") from None

    def datagram_path(self) -> tuple[str, str]:
        """Which back end ipoib-ng uses, and why if it is plain verbs. Only ipoibctl can tell."""
        found, output = run("ipoibctl", "--json", "status", self.name)
        status = json.loads(output)[0] if found else {}
        return status.get("ud_path") or "unknown", status.get("ud_path_reason") or ""

    def offers_connections(self) -> bool:
        """The in-tree driver does not on mlx5's accelerated path."""
        return self.is_ours or bool(int(self.get("address")[:2], 16) & RC_FLAG)

    def enter_mode(self, mode: str) -> None:
        self.set("mode", mode)
        if mode == "connected":
            link = json.loads(run("ip", "-json", "-details", "link", "show", "dev", self.name)[1])
            self.set("mtu", link[0]["max_mtu"])

    def errors(self) -> int:
        return sum(int(self.get(f"statistics/{way}_errors")) for way in ("rx", "tx"))

    def ports(self) -> list[Path]:
        return list(self.sysfs.glob(f"device/infiniband/*/ports/{int(self.get('dev_port')) + 1}"))

    def describe(self) -> str:
        lines = [f"kernel: {os.uname().release} {os.uname().machine}",
                 f"driver: {'ipoib-ng' if self.is_ours else 'not ipoib-ng'}",
                 run("ethtool", "-i", self.name)[1],
                 *(f"{name}: {self.get(name)}" for name in ("mode", "mtu", "pkey"))]
        for port in self.ports():
            lines += [f"adapter: {port.parents[1].name} port {port.name}"]
            lines += [f"{Path(name).name}: {read(port / name)}" for name in
                      ("../../hca_type", "../../board_id", "../../fw_ver", "state", "rate")]
        return "\n".join(lines)

    def counters(self) -> dict[str, int]:
        found = dict(re.findall(r"(\w+): (\d+)$", run("ethtool", "-S", self.name)[1], re.MULTILINE))
        for directory in (self.sysfs / "statistics", *(port / "counters" for port in self.ports())):
            found |= {path.name: read(path) for path in directory.glob("*")}
        return {name: int(value) for name, value in found.items() if value.isdigit()}


class Partner:
    """The same program on the peer. The two only ever trade results, to stay in step."""

    def __init__(self, local: str, options: argparse.Namespace) -> None:
        self.local, self.address, self.port = local, str(options.peer), options.port
        self.listens = ipaddress.IPv4Address(local) < options.peer
        if self.listens:
            self._listener = socket.create_server((local, self.port))
        # A check that fails on one side alone keeps the other waiting.
        self._control = self.connect(options.wait, 2 * options.timeout + options.seconds + 30)
        self._replies = self._control.makefile()

    def _try_connect(self) -> socket.socket:
        if not self.listens:
            return socket.create_connection((self.address, self.port), 3, (self.local, 0))
        self._listener.settimeout(1)
        connection, (address, _) = self._listener.accept()
        if address != self.address:
            connection.close()
            raise ConnectionError(f"a connection came from {address}")
        return connection

    def connect(self, wait: float, timeout: float) -> socket.socket:
        deadline = time.monotonic() + wait
        while True:
            try:
                connection = self._try_connect()
                connection.settimeout(timeout)
                return connection
            except OSError as error:
                if time.monotonic() > deadline:
                    raise PeerLost(f"no TCP connection with {self.address} on port {self.port} "
                                   f"({error}): is the check running there?") from None
                time.sleep(0.2)

    def trade(self, value: object = None) -> Any:
        try:
            self._control.sendall(json.dumps(value).encode() + b"\n")
            return json.loads(self._replies.readline(MIB))
        except (OSError, ValueError) as error:
            cause = error if isinstance(error, OSError) else "it has ended"
            raise PeerLost(f"lost the check on {self.address}: {cause}") from None

    def in_turn(self, send: Callable[[], str], receive: Callable[[], str]) -> tuple[str, str]:
        """One host sends while the other receives, and then the other way round."""
        if self.listens:
            return send(), receive()
        received = receive()
        return send(), received


class Checks:
    """Each check returns a remark or raises Failed, after the same trades on both hosts."""

    def __init__(self, interface: Interface, partner: Partner, options: argparse.Namespace) -> None:
        self.interface, self.partner = interface, partner
        self.timeout: int = options.timeout
        mine = {"ours": interface.is_ours, "iperf3": bool(shutil.which("iperf3")),
                "mib": options.mib, "seconds": options.seconds}
        theirs = partner.trade(mine)
        self.agreed = {key: min(value, theirs[key]) for key, value in mine.items()}
        self.any_ours = interface.is_ours or theirs["ours"]

    def driver(self) -> str:
        if not self.any_ours:
            raise Failed("neither host runs ipoib-ng")
        return "on both hosts" if self.agreed["ours"] else "on one host"

    def datagram_path(self) -> str:
        path, why = self.interface.datagram_path()
        if "could not" in why:
            raise Failed(why)
        if path == "accelerated":
            return "accelerated; to check plain verbs too, load with ipoib_enhanced=0 and run again"
        return f"{path} ({why})" if why else path

    def receive_queues(self) -> str:
        """An accelerated path that has a counter for each queue must use more than one."""
        before = self.interface.counters()
        for _ in range(FLOWS):
            self.partner.connect(self.timeout, self.timeout).close()
        grown = [count > before.get(name, 0) for name, count in self.interface.counters().items()
                 if re.fullmatch(r"rx\d+_packets", name)]
        self.partner.trade()
        if len(grown) > 1 and sum(grown) < 2:
            raise Failed(f"{FLOWS} flows came on {sum(grown)} of {len(grown)} queues")
        return f"{FLOWS} flows came on {sum(grown)} of {len(grown)}" if grown else "not counted"

    def ping(self, size: int, fragments: str = "dont") -> str:
        answered, output = run("ping", "-nq", "-c", 5, "-i", 0.02, "-w", self.timeout, "-s", size,
                               "-M", fragments, "-I", self.interface.name, self.partner.address)
        lines = output.splitlines()
        if not answered:
            raise Failed("; ".join(line for line in lines if re.search("ping:|loss", line)))
        return f"{size} bytes, {lines[-1]}"

    @contextmanager
    def _group_member(self) -> Iterator[socket.socket]:
        local = socket.inet_aton(self.interface.address)
        with socket.socket(type=socket.SOCK_DGRAM) as member:
            member.bind((GROUP, self.partner.port))
            member.setsockopt(socket.SOL_IP, socket.IP_ADD_MEMBERSHIP,
                              socket.inet_aton(GROUP) + local)
            member.setsockopt(socket.SOL_IP, socket.IP_MULTICAST_IF, local)
            member.setsockopt(socket.SOL_IP, socket.IP_MULTICAST_LOOP, 0)
            member.settimeout(0.2)
            yield member

    def multicast(self, size: int) -> str:
        """Joining takes a while, so both send until both have heard."""
        payload = hashlib.shake_128().digest(size)
        deadline = time.monotonic() + self.timeout
        heard = False
        with self._group_member() as member:
            while True:
                with suppress(OSError):
                    member.sendto(payload, (GROUP, self.partner.port))
                    data, (sender, _) = member.recvfrom(size + 1)
                    heard |= (data, sender) == (payload, self.partner.address)
                late = time.monotonic() > deadline
                peer_heard, peer_late = self.partner.trade([heard, late])
                if heard and peer_heard:
                    return f"{size} bytes each way"
                if late or peer_late:
                    raise Failed(f"nothing intact reached {'the peer' if heard else 'this host'}")

    def _send_payload(self, stream: socket.socket) -> str:
        digest = hashlib.sha256()
        for _ in range(self.agreed["mib"]):
            block = os.urandom(MIB)
            digest.update(block)
            stream.sendall(block)
        stream.shutdown(socket.SHUT_WR)
        return digest.hexdigest()

    @staticmethod
    def _receive_payload(stream: socket.socket) -> str:
        digest = hashlib.sha256()
        while block := stream.recv(MIB):
            digest.update(block)
        return digest.hexdigest()

    def tcp(self) -> str:
        try:
            with self.partner.connect(self.timeout, self.timeout) as stream:
                sent, received = self.partner.in_turn(lambda: self._send_payload(stream),
                                                      lambda: self._receive_payload(stream))
        except OSError as error:
            self.partner.trade()
            raise Failed(str(error)) from None
        if self.partner.trade([received, sent]) != [sent, received]:
            raise Failed("what arrived is not what was sent")
        return f"{self.agreed['mib']} MiB each way, SHA-256 equal"

    def _serve_iperf3(self) -> str:
        command = ["iperf3", "--server", "--one-off", "--forceflush", "--interval", "0",
                   "--bind", self.interface.address, "--port", str(self.partner.port + 1)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
            try:
                # Its first line comes once it listens.
                next(server.stdout or iter([b""]), b"")
                self.partner.trade()
                return str(self.partner.trade())
            finally:
                server.kill()

    def _run_iperf3(self) -> str:
        self.partner.trade()
        _, output = run("timeout", self.agreed["seconds"] + self.timeout, "iperf3", "--client",
                        self.partner.address, "--port", self.partner.port + 1, "--interval", 0,
                        "--time", self.agreed["seconds"])
        rate = re.search(r"([\d.]+ \w?bits/sec) .*receiver", output)
        result = rate[1] if rate else f"error ({output.splitlines()[-1] if output else 'timeout'})"
        self.partner.trade(result)
        return result

    def throughput(self) -> str:
        remark = "{} out, {} in".format(*self.partner.in_turn(self._run_iperf3, self._serve_iperf3))
        if "error" in remark:
            raise Failed(remark)
        return remark

    def no_errors_since(self, before: int) -> str:
        if count := self.interface.errors() - before:
            raise Failed(f"{count} receive or transmit errors")
        return "none"


class Report:
    def __init__(self) -> None:
        self.failures = 0

    def fail(self, name: str, why: object) -> None:
        self.failures += 1
        print(f"FAIL  {name}: {why}")

    def check(self, name: str, action: Callable[..., str], *arguments: object) -> bool:
        try:
            print(f"PASS  {name}: {action(*arguments)}")
            return True
        except Failed as error:
            self.fail(name, error)
            return False


def check_mode(report: Report, checks: Checks, mode: str) -> None:
    interface, partner = checks.interface, checks.partner

    def enter() -> str:
        if mode == "connected" and not interface.offers_connections():
            return "this host's driver has none, so it takes the peer's packets as datagrams"
        interface.enter_mode(mode)
        return f"MTU {interface.get('mtu')}"

    partner.trade()
    entered = report.check(f"{mode} mode", enter)
    mtu = int(interface.get("mtu")) if entered else 0
    mtu = min(mtu, partner.trade(mtu))
    if not mtu:
        if entered:
            report.fail(f"{mode} mode on the peer", "see its report")
        return
    report.check(f"{mode} ping", checks.ping, 56)
    # Changing the mode may flush sends, which count as errors.
    errors = interface.errors()
    report.check(f"{mode} large ping", checks.ping, LARGE)
    report.check(f"{mode} DF ping", checks.ping, mtu - IP_AND_ICMP_HEADERS, "do")
    partner.trade()
    report.check(f"{mode} multicast", checks.multicast, 1000)
    if checks.agreed["ours"]:
        report.check(f"{mode} large multicast", checks.multicast, LARGE)
    else:
        print(f"SKIP  {mode} large multicast: it needs ipoib-ng on both hosts")
    report.check(f"{mode} TCP payload", checks.tcp)
    if mode == "datagram":
        report.check("receive queues", checks.receive_queues)
    if checks.agreed["iperf3"] and checks.agreed["seconds"]:
        report.check(f"{mode} throughput", checks.throughput)
    else:
        print(f"SKIP  {mode} throughput: it needs iperf3 on both hosts, and --seconds above 0")
    report.check(f"{mode} errors", checks.no_errors_since, errors)


def check_link(report: Report, interface: Interface, options: argparse.Namespace) -> None:
    settings = {name: interface.get(name) for name in ("mode", "mtu")}

    def restore() -> str:
        for name, value in settings.items():
            interface.set(name, value)
        return "{mode} mode, MTU {mtu}".format(**settings)

    try:
        print(f"waiting for the check on {options.peer}", file=sys.stderr)
        checks = Checks(interface, Partner(interface.address, options), options)
        report.check("ipoib-ng", checks.driver)
        if interface.is_ours:
            report.check("datagram path", checks.datagram_path)
        for mode in ("datagram", "connected"):
            check_mode(report, checks, mode)
        if checks.partner.trade(report.failures):
            report.fail("the peer's checks", "see its report")
    except (PeerLost, OSError, KeyboardInterrupt) as error:
        report.fail("ran to the end", str(error) or "interrupted")
    finally:
        # First, and silently: the terminal may be gone.
        with suppress(Failed):
            restore()
    report.check("settings restored", restore)


class KernelLog:
    """The kernel's messages from now on."""

    def __init__(self) -> None:
        self._fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self._fd, 0, os.SEEK_END)
        self.lines: list[str] = []

    def check(self) -> str:
        with suppress(BlockingIOError):
            while True:
                # Raised once if messages were overwritten.
                with suppress(BrokenPipeError):
                    record = os.read(self._fd, 8192).decode(errors="replace")
                    self.lines.append(record.partition(";")[2].partition("\n")[0])
        if bugs := list(filter(KERNEL_BUG.search, self.lines)):
            raise Failed(bugs[0])
        return "no warning or oops"


def number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from {low} to {high}")
        return int(text)
    return parse


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=ipaddress.IPv4Address, help="the other host's IPv4 address")
    for name, kind, default, text in (
            ("--port", number(1, 65534), 5471, "TCP and UDP port; iperf3 takes the next"),
            ("--wait", number(1, 86400), 300, "seconds to wait for the other host to start"),
            ("--timeout", number(1, 3600), 20, "seconds after which a check fails"),
            ("--mib", number(1, MIB), 256, "MiB of checked TCP payload"),
            ("--seconds", number(0, 3600), 5, "length of each iperf3 run, or 0 for none")):
        parser.add_argument(name, type=kind, default=default, help=f"{text} (default {default})")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    os.environ["LC_ALL"] = "C"
    sys.stdout = open(sys.stdout.fileno(), "w", buffering=1, closefd=False)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        if os.geteuid():
            raise Unusable("changing the interface's mode needs root")
        interface, log = Interface(str(options.peer)), KernelLog()
    except (Unusable, OSError) as error:
        print(f"cannot start: {error}", file=sys.stderr)
        return 2

    report, before = Report(), interface.counters()
    section(f"{interface.name}, {interface.address} to {options.peer}", interface.describe())
    section("Checks", "")
    check_link(report, interface, options)
    report.check("kernel log", log.check)
    section("Counters that grew", "\n".join(
        f"{name}: {value - before.get(name, 0)}" for name, value in interface.counters().items()
        if value > before.get(name, 0)))
    section("ipoibctl", "\n".join(run("ipoibctl", command, interface.name)[1]
                                  for command in ("status", "peers")))
    section("Kernel log", "\n".join(log.lines[:200]))
    print(f"\nRESULT: {f'FAIL ({report.failures} failed)' if report.failures else 'PASS'}")
    return int(report.failures > 0)


if __name__ == "__main__":
    sys.exit(main())
