# SPDX-License-Identifier: GPL-2.0
"""The soak's two subnet managers."""

from dataclasses import dataclass
from random import Random

from ..vm import Fabric, Host, wait_for
from ..vm.opensm import SubnetManager, default_partition

CHILD_PKEY = 0x8001
PARTITIONS = default_partition() + f"Child={CHILD_PKEY:#x}, ipoib : ALL=full;\n"
SWEEP_DONE = "SUBNET UP"


@dataclass(frozen=True)
class Layout:
    """What both managers are configured with, for the whole soak."""

    lmc: int
    qos: bool

    @staticmethod
    def draw(seed: int) -> "Layout":
        random = Random(f"subnet {seed}")
        return Layout(random.choice((0, 0, 0, 1, 2, 2, 3)), random.random() < 0.5)

    @property
    def lids_per_port(self) -> int:
        return 1 << self.lmc

    def __str__(self) -> str:
        return f"LMC {self.lmc}, and {'a' if self.qos else 'no'} QoS policy"


class Subnet:
    """The second manager has the higher priority, so it is the master whenever it runs."""

    def __init__(self, fabric: Fabric, layout: Layout) -> None:
        fabric.subnet(PARTITIONS, layout.lmc, layout.qos)
        self.layout = layout
        self._guest = fabric.guest
        self._first = fabric.sm
        self._second = SubnetManager(fabric.plug(mtu=4096, srq=0), layout.lmc, layout.qos)
        self._second_wanted = False
        self.disturbed = False

    @property
    def master(self) -> SubnetManager:
        return self._second if self._second_wanted else self._first

    def _start_missing(self) -> None:
        if not self._first.running:
            self._first.start()
        if self._second_wanted and not self._second.running:
            self._second.start(PARTITIONS, sm_priority=5)

    def crash(self) -> None:
        """The master stays away until settle()."""
        self.disturbed = True
        self.master.stop()

    def hand_over(self) -> None:
        self.disturbed = True
        self._second_wanted = not self._second_wanted
        self._second.stop()
        self._start_missing()

    def forget_lids(self) -> None:
        """A manager that has no record of a port keeps the LID that it finds there."""
        self.disturbed = True
        for manager in (self._first, self._second):
            manager.stop()
            if self._guest.exists(manager.directory):
                self._guest.write(f"{manager.directory}/guid2lid", "")

    def _serves(self, host: Host) -> bool:
        sm_lid = int(self._guest.read(f"{host.adapter.port}/sm_lid"), 16)
        return host.adapter.active and sm_lid == self.master.adapter.lid

    def settle(self, hosts: list[Host]) -> None:
        """Wait until the master has swept the fabric as it is now."""
        if not self.disturbed:
            return
        sweeps = 0
        if self.master.running:
            sweeps = self.master.log().count(SWEEP_DONE)
            self.master.sweep()
        self._start_missing()
        wait_for(lambda: self.master.log().count(SWEEP_DONE) > sweeps and
                 all(map(self._serves, hosts)), "OpenSM to bring the subnet up", 120)
        self.disturbed = False

    def close(self) -> None:
        """Leave the first manager in charge, to answer the hosts as they leave their groups."""
        if self._second_wanted:
            self.hand_over()
