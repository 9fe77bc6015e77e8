# SPDX-License-Identifier: GPL-2.0
"""Running a scenario on one driver.

The guest's clock counts instructions and skips idle time, so a busy machine cannot change a
figure. But the clock races ahead between commands, so each scenario measures in one script.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ..vm import Config, Fabric, Guest, Host
from .verdict import Cost

# While the guest waits for one of the host's files it is idle, and its clock jumps. Touching a file
# copies it to the guest's own memory.
KEEP_PROGRAMS = r"""
    programs=$(type -P bash cat ethtool grep ip iperf3 ping sed sleep stdbuf sysctl tc traffic)
    for path in $programs $(ldd $programs | grep -o '/[^ ]* ' | sort -u) /bin /sbin /lib /lib64 \
                /etc/ld.so.cache /etc/iproute2/* /usr/libexec/coreutils/libstdbuf.so; do
        while [ -L $path ]; do
            touch -h $path; path=$(cd $(dirname $path); realpath -s $(readlink $path))
        done
        touch -c $path
    done
"""
PRELUDE = r"""
    set -e
    export TMPDIR=/dev/shm
    trap 'kill $(jobs -p) 2>/dev/null || :' EXIT
    on() { host=$1; shift; ip netns exec h$host "$@"; }
    spawn() { host=$1; shift; ip netns exec h$host "$@" >/tmp/out$host 2>/dev/null & }
    fault() { echo $3 >${adapters[$1]}/$2; }
    counter() { sed -n "s/^$2 //p" ${adapters[$1]}/counters; }
    now() { echo $((${EPOCHREALTIME/./} / 1000)); }
    tally() { sed -n "s/.*\"$2\": \([0-9]*\),.*/\1/p" /tmp/out$1; }
    reach() { for _ in {1..600}; do on $1 ping -qc1 -W0.05 $2 >/dev/null 2>&1 && break
                                    sleep 0.05; done; }
    warm() { reach $1 $2; on $1 traffic udp-send port=9 count=20 gap_us=10000 $2 >/dev/null; }
"""


@contextmanager
def counted_fabric(config: Config) -> Iterator[Fabric]:
    """In a guest of its own."""
    with Guest(replace(config, icount=True)) as guest:
        guest.run(["bash", "-ec", KEEP_PROGRAMS], timeout=600)
        yield Fabric(guest)


class Bed:
    """Host 1 always runs the driver under test."""

    def __init__(self, fabric: Fabric, driver: str) -> None:
        self.fabric, self.driver = fabric, driver
        self._hosts: list[Host] = []

    def hosts(self, count: int, mtu: int | None = None, mode: str = "connected") -> list[Host]:
        """All on the driver under test, which is the only one loaded."""
        self.fabric.use("production" if self.driver == "ours" else "intree")
        return self.mixed(*[self.driver] * count, mtu=mtu, mode=mode)

    def mixed(self, *drivers: str, mtu: int | None = None, mode: str = "connected") -> list[Host]:
        self._hosts = self.fabric.hosts(*drivers, mode=mode, mtu=mtu)
        return self._hosts

    def run(self, script: str) -> list[float]:
        """The numbers that a bash script prints. It can use the functions of PRELUDE."""
        adapters = " ".join(host.adapter.debugfs for host in self._hosts)
        result = self.fabric.guest.run(["bash", "-c", f"adapters=(- {adapters}){PRELUDE}{script}"],
                                       timeout=600)
        return [float(word) for word in result.stdout.split()]


Steps = Callable[[Bed], list[float]]


@dataclass(frozen=True)
class Scenario:
    name: str
    steps: Steps
    costs: tuple[Cost, ...]

    def _measure(self, fabric: Fabric, driver: str) -> list[float]:
        try:
            return self.steps(Bed(fabric, driver))
        finally:
            fabric.reset()

    def compare(self, fabric: Fabric) -> list[tuple[Cost, float, float]]:
        """Each cost, with this driver's figure and the in-tree driver's."""
        return list(zip(self.costs, self._measure(fabric, "ours"), self._measure(fabric, "intree"),
                        strict=True))


def scenario(into: list[Scenario], *costs: Cost) -> Callable[[Steps], Steps]:
    def register(steps: Steps) -> Steps:
        into.append(Scenario(steps.__name__, steps, costs))
        return steps
    return register
