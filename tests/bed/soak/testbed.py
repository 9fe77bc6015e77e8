# SPDX-License-Identifier: GPL-2.0
"""The fabric that the soak damages, and how it is made whole again."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from ..vm import CommandFailed, Fabric, Host
from . import classes
from .peer import Peer
from .subnet import Layout, Subnet

ADAPTERS: list[dict[str, object]] = [
    {},
    {"dma": "virt", "completion": "workqueue", "csum": 0, "undrained": "dangle"},
    {"srq": 0, "max_sge": 4, "marker": "rts"},
]
# Only a host without options gets a ConnectX.
BESIDE_CONNECTX: list[dict[str, object]] = [{}, {}, ADAPTERS[-1]]
# On rdmavt, the in-tree driver crashes once its link has gone down with sends on a connection.
INTREE_ADAPTERS: dict[str, dict[str, object]] = {"connected": {"verbs": "own"}, "datagram": {}}
# Large rings take seconds to fill under the checkers.
PARAMETERS = {"recv_queue_size": 32, "default_mode": "connected"}
ALLOCATORS = ("/sys/kernel/debug/failslab", "/sys/kernel/debug/fail_page_alloc")
# The stack would keep the remains of damaged datagrams until they crowd out whole ones.
FRAGMENT_TIMERS = ("net.ipv4.ipfrag_time", "net.ipv6.ip6frag_time")


class Testbed:
    def __init__(self, fabric: Fabric, layout: Layout) -> None:
        self.fabric = fabric
        self.guest = fabric.guest
        fabric.use("both", **PARAMETERS)
        self.guest.rmmod("ib_ipoib")
        self.guest.modprobe("ib_ipoib", recv_queue_size=PARAMETERS["recv_queue_size"])
        self.guest.modprobe("sch_mqprio")
        self.subnet = Subnet(fabric, layout)
        adapters = BESIDE_CONNECTX if self.guest.config.on_connectx else ADAPTERS
        self.hosts = [fabric.hosts("ours", adapter=options, up=False)[0] for options in adapters]
        self.intree_hosts = [fabric.hosts("intree", mode=mode, adapter=options, up=False)[0]
                             for mode, options in INTREE_ADAPTERS.items()]
        self.all_hosts = self.hosts + self.intree_hosts
        self.peer = Peer(fabric)
        # The third host has no classes until a fault gives it some.
        self._with_classes = self.hosts[:2] if layout.qos else []
        for host in self._with_classes:
            classes.set_usual(host)
        fabric.bring_up(*self.all_hosts)
        for host in self.all_hosts:
            for timer in FRAGMENT_TIMERS:
                host.sysctl(timer, 3)
        self.starved = False
        # Some port may have another LID or GID than before.
        self.moved = False
        # Some interface may have another QPN, which other faults may keep it from announcing.
        self.readdressed = False
        self.repairs: list[tuple[Host, str, str]] = []
        self._failing_allocators: set[str] = set()

    @property
    def can_fail_allocations(self) -> bool:
        """mlx5 allocates for each command, and leaks or warns if that fails for a destruction."""
        return not self.guest.config.on_connectx and all(map(self.guest.exists, ALLOCATORS))

    @cached_property
    def _spared(self) -> tuple[int, int]:
        """DMA debugging turns itself off if an allocation of its own fails."""
        return self.guest.function_range("add_dma_entry")

    def fail_allocations(self, allocator: str, percent: int) -> None:
        """Only those with the driver in their call chain."""
        start, end = (self.guest.read(f"/sys/module/{self.fabric.module}/sections/{name}")
                      for name in (".text", ".exit.text"))
        settings = {"require-start": start, "require-end": end, "stacktrace-depth": 12,
                    "reject-start": hex(self._spared[0]), "reject-end": hex(self._spared[1]),
                    "verbose": 0, "ignore-gfp-wait": 0, "min-order": 0, "times": 30}
        for name, value in settings.items():
            if self.guest.exists(f"{allocator}/{name}"):
                self.guest.write(f"{allocator}/{name}", value)
        self.starved = True
        self._failing_allocators.add(allocator)
        self.guest.write(f"{allocator}/probability", percent)

    def stop_failing_allocations(self) -> None:
        while self._failing_allocators:
            self.guest.write(f"{self._failing_allocators.pop()}/probability", 0)

    @contextmanager
    def administering(self) -> Iterator[None]:
        """A setting may be refused only while allocations or verbs are being made to fail."""
        try:
            yield
        except (OSError, CommandFailed):
            if not self.starved:
                raise

    def _clear_faults(self) -> None:
        self.stop_failing_allocations()
        self.starved = False
        for host in self.all_hosts:
            if host.adapter.plugged:
                host.adapter.fault("clear_faults")
                # A fault may have lowered the rate, which clear_faults leaves alone.
                host.adapter.fault("rate", host.adapter.timing.rate)
        while self.repairs:
            host, switch, value = self.repairs.pop()
            if host.adapter.plugged:
                host.adapter.fault(switch, value)

    def _restore_interfaces(self) -> None:
        lost = [host for host in self.hosts if not host.exists("/sys/class/net/ib0")]
        if not self.guest.loaded(self.fabric.module):
            self.fabric.load_ours("driver", PARAMETERS)
        for host in lost:
            if not host.adapter.plugged:
                host.adapter.plug()
            host.attach()
            if host in self._with_classes:
                classes.set_usual(host)
        for host in self.all_hosts:
            host.up()
            # A host that has no carrier yet misses the announcement of a new interface's QPN.
            if (lost or self.readdressed) and host not in lost:
                # It complains if traffic makes new entries as fast as it removes them.
                host.run("ip neigh flush dev ib0", check=False)
        self.readdressed = False

    def heal(self) -> None:
        """End every fault. Nothing here touches an interface of ours that stayed up."""
        self._clear_faults()
        self._restore_interfaces()
        self.subnet.settle(self.all_hosts)
        # The in-tree driver never asks again for a path that it has.
        for host in self.intree_hosts if self.moved else []:
            host.down()
            host.up()
        self.moved = False
