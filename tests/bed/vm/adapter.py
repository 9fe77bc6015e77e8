# SPDX-License-Identifier: GPL-2.0
"""One simulated adapter."""

from dataclasses import asdict

from .guest import Guest
from .timings import Timing, resolve
from .waiting import Counters, wait_for

SIMULATOR = "/sys/kernel/debug/ibsim"


class Adapter:
    def __init__(self, guest: Guest, number: int, options: dict[str, object]) -> None:
        self.guest = guest
        self.number = number
        self.options = options
        self.name = f"sim{number}"
        self.debugfs = f"{SIMULATOR}/{self.name}"
        self.port = f"/sys/class/infiniband/{self.name}/ports/1"
        self.plugged = False
        self.timing = Timing()

    @property
    def is_connectx(self) -> bool:
        return self.options.get("verbs") == "connectx"

    @property
    def has_mlx5_path(self) -> bool:
        return self.is_connectx and bool(self.options.get("enhanced", 1))

    @property
    def pci_address(self) -> str:
        """Of a ConnectX."""
        return f"000c:{self.number:02x}:00.0"

    def plug(self) -> None:
        if self.is_connectx:
            self.guest.modprobe("mlx5_ib")
        options = "".join(f" {key}={value}" for key, value in self.options.items())
        self.guest.write(f"{SIMULATOR}/add", f"{self.number}{options}")
        self.plugged = True
        if self.is_connectx:
            self.take_name()
        if self.timing != Timing():
            self.set_timing(self.timing)

    def take_name(self) -> None:
        """Wait for mlx5_ib to register a new RDMA device, and give that the adapter's name."""
        pattern = f"/sys/bus/pci/devices/{self.pci_address}/infiniband/mlx5_*"
        path, = wait_for(lambda: self.guest.glob(pattern), f"mlx5 to take {self.name}")
        self.guest.run(["rdma", "dev", "set", path.rpartition("/")[2], "name", self.name])

    def reload(self) -> None:
        """Have mlx5 start a ConnectX afresh. Its interfaces go, and new ones come."""
        self.guest.run(f"devlink dev reload pci/{self.pci_address}")
        self.take_name()

    def crash(self) -> None:
        """Kill a ConnectX's firmware, and wait until mlx5 has found out and started it afresh."""
        self.fault("fatal")
        self.take_name()

    def set_timing(self, timing: Timing | str) -> None:
        """It lasts through a replug. An adapter on rdmavt leaves out what it does not have."""
        self.timing = resolve(timing)
        values = asdict(self.timing)
        for name in self.offers(*values) if self.plugged else []:
            self.guest.write(f"{self.debugfs}/{name}", values[name])

    def route(self, offset: int, what: int | str) -> None:
        """Slow the route to the port's LID plus offset to so many Mbit/s, or "cut" it.

        "cut N" loses only what adapter N sends there, and "ok" ends the cuts and the slowness.
        """
        self.guest.write(f"{self.debugfs}/route", f"{offset} {what}")

    def unplug(self) -> None:
        self.guest.write(f"{SIMULATOR}/remove", self.number)
        self.plugged = False

    @property
    def guid(self) -> int:
        """The port's GUID. It reads as 0 while the RDMA core renews its table."""
        return wait_for(
            lambda: int(self.guest.read(f"{self.port}/gids/0").replace(":", "")[16:], 16), "a GUID")

    @property
    def lid(self) -> int:
        return int(self.guest.read(f"{self.port}/lid"), 16)

    @property
    def active(self) -> bool:
        return self.guest.read(f"{self.port}/state").endswith(": ACTIVE")

    def wait_active(self) -> None:
        wait_for(lambda: self.active, f"the subnet manager to activate {self.name}", 120)

    def firmware_is_idle(self) -> bool:
        """Of a ConnectX."""
        before = self.counters()
        self.guest.run("sleep 0.2")
        return not before.delta()["commands"]

    def pull_cables(self) -> None:
        for cable in ("link", "port2/link")[:int(str(self.options.get("ports", 1)))]:
            self.fault(cable, "down")

    def counters(self) -> Counters:
        return Counters(lambda: self.guest.read(f"{self.debugfs}/counters"))

    def table(self, name: str) -> list[dict[str, str]]:
        """The rows of "qps" or "groups"."""
        return [dict(field.split("=") for field in line.split())
                for line in self.guest.read(f"{self.debugfs}/{name}").splitlines()]

    def offers(self, *switches: str) -> list[str]:
        """Those of the faults that its verbs can show."""
        return [name for name in switches if self.guest.exists(f"{self.debugfs}/{name}")]

    def fault(self, switch: str, value: object = 1) -> None:
        self.guest.write(f"{self.debugfs}/{switch}", value)
