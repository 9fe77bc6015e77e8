# SPDX-License-Identifier: GPL-2.0
"""One measurement each, with iperf3, ping, load.c or admin.c.

An idle guest's clock races ahead, so each warms up and measures within one command.
"""

import json
import re
import shlex
from statistics import median
from typing import Any

from ..vm import build
from ..vm.adapter import SIMULATOR
from ..vm.host import Host
from ..vm.shell import Shell
from .figures import Sample

RUNS = 3
TIMEOUT = 1800
_BUSY = f"read -r busy <{SIMULATOR}/busy_ns; echo $busy >&2"


def _runs(source: Shell, warm_up: str, command: str) -> list[tuple[str, float]]:
    """The output of each run, and the seconds that the fabric worked during it."""
    script = f"{warm_up} >/dev/null; {_BUSY}" + f"; {command}; printf '\\0'; {_BUSY}" * RUNS
    result = source.run(script, timeout=TIMEOUT)
    busy = [int(word) / 1e9 for word in result.stderr.split()]
    return [(text, after - before)
            for text, before, after in zip(result.stdout.split("\0"), busy, busy[1:])]


def median_of(samples: list[Sample]) -> Sample:
    return Sample(median(sample.value for sample in samples),
                  median(sample.fabric_share for sample in samples))


def _iperf(source: Shell, sink: Shell, address: str, warm_up: str,
           options: str) -> list[tuple[dict[str, Any], float]]:
    server = sink.start("iperf3 -s -i 0 --forceflush")
    server.wait_output("listening", TIMEOUT)
    # The server needs a moment between clients.
    client = f"sleep 0.05; iperf3 -J -i 0 -c {address}"
    try:
        runs = _runs(source, f"{client} {warm_up}", f"{client} {options}")
    finally:
        server.kill()
    return [(json.loads(text)["end"]["sum_received"], busy) for text, busy in runs]


def tcp(source: Shell, sink: Shell, address: str, megabytes: int, options: str = "") -> Sample:
    """Mbit/s, as the receiver counted them."""
    runs = _iperf(source, sink, address, f"{options} -n 4M", f"{options} -n {megabytes}M")
    return median_of([Sample(got["bits_per_second"] / 1e6, busy / got["seconds"])
                      for got, busy in runs])


def udp(source: Shell, sink: Shell, address: str, size: int = 64) -> Sample:
    """Thousands of datagrams delivered each second, from a sender that never pauses."""
    options = f"-u -b 0 -l {size}"
    runs = _iperf(source, sink, address, f"{options} -k 200", f"{options} -k 10000")
    return median_of([Sample(got["bytes"] / size / got["seconds"] / 1e3, busy / got["seconds"])
                      for got, busy in runs])


def ping(source: Shell, address: str, count: int = 5000) -> Sample:
    """Microseconds for each round of a flood ping, which has one request out at a time."""
    samples = []
    for text, busy in _runs(source, f"ping -qc 3 -i 0.01 {address}",
                            f"ping -nqf -c {count} {address}"):
        found = re.search(r" 0% packet loss, time (\d+)ms", text)
        if not found:
            raise RuntimeError(f"ping lost packets:\n{text}")
        seconds = int(found[1]) / 1e3
        samples.append(Sample(seconds / count * 1e6, busy / seconds))
    return median_of(samples)


def _command(program: str, *arguments: object) -> str:
    built = build.program(program, f"tests/bed/bench/{program}.c")
    return shlex.join(map(str, [built, *arguments]))


def _reported(output: str) -> Sample:
    """Microseconds for one run, from the lines that moment.h prints."""
    return median_of([Sample(int(took) / 1e3, int(fabric) / int(took))
                      for took, fabric in map(str.split, output.splitlines())])


def _load(source: Shell, sink: Host, kind: str, *arguments: object, to: str = "") -> Sample:
    """Microseconds for one run."""
    command = _command("load", kind, sink.netns_path, to or sink.ipv4, *arguments)
    return _reported(source.run(command, timeout=TIMEOUT).stdout)


def bursts(source: Shell, sink: Host, size: int, segments: int, count: int,
           to: str = "") -> Sample:
    """Thousands of datagrams each second, in bursts of 16 sends that are each read in full."""
    run = _load(source, sink, "bursts", size, segments, count, to=to)
    return Sample(segments * count / run.value * 1e3, run.fabric_share)


def writes(source: Shell, sink: Host, size: int, megabytes: int, kind: str) -> Sample:
    """Mbit/s of one TCP stream that is sent and read in calls of this size."""
    run = _load(source, sink, kind, size, megabytes << 20)
    return Sample((megabytes << 23) / run.value, run.fabric_share)


def timed(source: Shell, sink: Host, kind: str, *arguments: object, steps: int = 1) -> Sample:
    """Microseconds for each of the steps of one of load.c's workloads."""
    run = _load(source, sink, kind, *arguments)
    return Sample(run.value / steps, run.fabric_share)


def fan_in(sources: list[Host], sink: Host, megabytes: int) -> Sample:
    """Mbit/s of all together."""
    run = _load(sink, sink, "fan-in", megabytes << 20, *(each.netns_path for each in sources))
    return Sample(len(sources) * (megabytes << 23) / run.value, run.fabric_share)


def fanout(sink: Host, peers: int, rounds: int) -> str:
    """A command that sends to peers that differ from the sink in their QPN alone.

    The SA has a path to each, and none answers.
    """
    gid = sink.get("address").replace(":", "")[8:]
    return _command("fanout", "ib0", gid, peers, rounds)


def _administer(shell: Shell, before: str, *action: object) -> Sample:
    """Microseconds for one of admin.c's actions, each time after the commands in `before`."""
    script = "; ".join([before, _command("admin", *action)] * RUNS)
    return _reported(shell.run(script, timeout=TIMEOUT).stdout)


def with_peers(source: Host, sink: Host, peers: int, *action: str) -> Sample:
    """The same, on an interface that is up, in connected mode, and has that many peer entries."""
    # Without a carrier the stack would drop the packets, and leave the driver nothing to remove.
    return _administer(source, "echo connected >/sys/class/net/ib0/mode; ip link set ib0 up; "
                       "sleep 2; grep -q 1 /sys/class/net/ib0/carrier; " + fanout(sink, peers, 0),
                       *action)


def insmod(host: Host) -> Sample:
    """Microseconds to load the host's driver, which makes an interface for each adapter."""
    kernel = host.guest.kernel
    module = (build.Module(kernel, "production").build() if host.driver == "ours" else
              kernel.module_files("ib_ipoib")[-1])
    return _administer(host.guest, "rmmod ib_ipoib; sleep 1", "insmod", module)
