# SPDX-License-Identifier: GPL-2.0
"""The simulated subnet in a guest: adapters, subnet managers, drivers and hosts."""

import os
from collections.abc import Mapping
from contextlib import suppress

from .adapter import SIMULATOR, Adapter
from .guest import Guest
from .host import Host, Namespace
from .opensm import SubnetManager, default_partition
from .qemu import CONNECTX_BARS
from .timings import TIMING_VARIABLE, Timing, resolve
from .waiting import wait_for

FLAVOURS: dict[str, dict[str, object]] = {
    "mlx": {"dma": "real", "completion": "irq", "csum": 1, "vectors": 4, "moderation": 1},
    "hfi": {"dma": "virt", "completion": "workqueue", "csum": 0, "vectors": 1, "mtu": 4096,
            "moderation": 0, "habits": "rdmavt"},
    "nosrq": {"srq": 0},
    "smallsge": {"max_sge": 4, "max_srq_sge": 4},
    "nolso": {"csum": "nolso"},
    "nocsum": {"csum": 0},
}
FLAVOURS["mlx5"] = {"verbs": "connectx"}
FLAVOURS["hfi1"] = FLAVOURS["hfi"] | {"netdev": "hfi1"}
RDMAVT: dict[str, object] = {"verbs": "rdmavt"}
# The other options describe the simulator's own verbs.
RDMAVT_KEYS = ("srq", "uc", "max_sge", "max_srq_sge", "max_recv_sge", "max_qp_wr", "max_srq_wr",
               "max_cqe", "max_qp", "mtu", "vectors", "ports", "ack_delay", "node")
CONNECTX_KEYS = {"mtu", "vectors", "ack_delay", "node"}
# The in-tree driver goes first: it refuses to load if the link kind "ipoib" is taken.
DRIVER_SETS: dict[str, list[str]] = {
    "none": [], "intree": ["intree"], "both": ["intree", "driver"], "production": ["production"]}
ADAPTERS = 64
SA_RETRY_SECONDS = 0.3
# Under the checkers, filling a ring of the default size takes seconds for each adapter.
CHECKED_RINGS = {"ib_core": 64, "intree": 128, "driver": 80, "production": 80}


def _as_connectx(options: dict[str, object]) -> dict[str, object] | None:
    """The options for a ConnectX in place of an "mlx". None if they ask for what it lacks."""
    special = {key: value for key, value in options.items() if FLAVOURS["mlx"].get(key) != value}
    if special.keys() <= CONNECTX_KEYS and special.get("mtu", 2048) in (2048, 4096):
        return FLAVOURS["mlx5"] | special
    return None


class Fabric:
    """Adapter 0 belongs to OpenSM. Drivers are built and loaded when a host first needs them."""

    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self.default_timing = resolve(os.environ.get(TIMING_VARIABLE, ""))
        self.adapters: list[Adapter] = []
        self.namespaces: list[Namespace] = []
        self._extra_managers: list[SubnetManager] = []
        self._restore: list[tuple[str, str]] = []
        self._drivers: tuple[str, dict[str, object]] = ("none", {})
        self._drivers_chosen = False
        self._subnet_chosen = False
        self._last_number = 0
        guest.modprobe("ib_core", **self._ring_for("ib_core"))
        guest.modprobe("ib_umad")
        guest.load(guest.config.simulator,
                   **{"bars": CONNECTX_BARS} if guest.config.has_connectx else {})
        # Without an SRQ, no driver fills one for an interface that stays down.
        self._sm = SubnetManager(Adapter(guest, 0, self._fitted({"mtu": 4096, "srq": 0})))
        self._sm.adapter.plug()

    @property
    def sm(self) -> SubnetManager:
        """The first subnet manager, running with the default partition unless told otherwise."""
        self.subnet()
        return self._sm

    def subnet(self, partitions: str = default_partition(), lmc: int = 0,
               qos: bool | str = False) -> None:
        """Choose the partition file, the LMC and QoS. Only the first call after a reset() counts.

        qos is True for opensm.QOS_POLICY, or the text of another policy.
        """
        if self._subnet_chosen:
            return
        self._subnet_chosen = True
        same = (self._sm.partitions, self._sm.lmc, self._sm.qos) == (partitions, lmc, qos)
        if not self._sm.running or self._sm.altered or not same:
            self._sm.lmc, self._sm.qos = lmc, qos
            self._sm.restart(partitions)
            self._sm.wait_master()

    def second_sm(self, **options: object) -> SubnetManager:
        """Start another OpenSM, on an adapter of its own, with the subnet's LMC and QoS."""
        self.subnet()
        adapter = self.plug(mtu=4096, srq=0)
        adapter.wait_active()
        self._extra_managers.append(manager := SubnetManager(adapter, self._sm.lmc, self._sm.qos))
        self._sm.altered = True
        manager.start(self._sm.partitions, **options)
        return manager

    def use(self, drivers: str, **parameters: object) -> None:
        """Have one of DRIVER_SETS loaded until the next reset(). The parameters go to the last."""
        self._load(drivers, parameters)
        self._drivers_chosen = True

    @property
    def module(self) -> str:
        """The name under which our driver is loaded."""
        return "ib_ipoib" if self._drivers[0] == "production" else "ipoib_ng"

    def _load(self, drivers: str, parameters: dict[str, object]) -> None:
        targets = DRIVER_SETS[drivers]
        present = [name for name in ("ipoib_ng", "ib_ipoib") if self.guest.loaded(name)]
        intact = len(present) == len(DRIVER_SETS[self._drivers[0]])
        if intact and self._drivers == (drivers, parameters):
            return
        if intact and self._drivers == ("intree", {}) and drivers == "both":
            targets = targets[1:]
        else:
            for name in present:
                self.guest.rmmod(name)
        self._drivers = ("none", {})
        for target in targets:
            own = self._ring_for(target) | (parameters if target == targets[-1] else {})
            if target == "intree":
                self.guest.modprobe("ib_ipoib", **own)
            else:
                self.load_ours(target, own)
        self._drivers = (drivers, parameters)

    def load_ours(self, target: str, parameters: Mapping[str, object]) -> None:
        if self.guest.config.provider == "mlx5-verbs":
            parameters = {"ipoib_enhanced": 0, **parameters}
        self.guest.load(target, **parameters)

    def _ring_for(self, target: str) -> dict[str, object]:
        checked = self.guest.config.kernel == "debug"
        return {"recv_queue_size": CHECKED_RINGS[target]} if checked else {}

    def _load_for(self, drivers: list[str]) -> None:
        if self._drivers_chosen:
            return
        if self._drivers != ("both", {}) or not self.guest.loaded("ipoib_ng"):
            self._load("both" if "ours" in drivers else "intree", {})
        # Ours has left the link kind alone, so the costly in-tree driver can come and go.
        drivers = drivers + [host.driver for host in self.namespaces if isinstance(host, Host)]
        if "intree" in drivers:
            self.guest.modprobe("ib_ipoib", **self._ring_for("intree"))
        elif self.guest.loaded("ib_ipoib"):
            self.guest.rmmod("ib_ipoib")
        # Every driver puts objects on every adapter, so none may stay from an earlier test.
        if "ours" not in drivers and self.guest.loaded("ipoib_ng"):
            self.guest.rmmod("ipoib_ng")
            self._drivers = ("intree", {})

    def _fitted(self, options: dict[str, object]) -> dict[str, object]:
        """An adapter's options, with what the guest's configuration makes of them."""
        if options.get("verbs") == "connectx":
            return options
        if self.guest.config.rdmavt and options.get("verbs") != "own":
            return {key: options[key] for key in RDMAVT_KEYS if key in options} | RDMAVT
        if self.guest.config.iommu and options.get("dma") != "virt":
            return options | {"dma": "iommu"}
        return options

    def plug(self, flavour: str = "mlx", **options: object) -> Adapter:
        return self._plug(FLAVOURS[flavour] | options)

    def _plug(self, options: dict[str, object]) -> Adapter:
        """Numbers rotate, so that the SM holds nothing stale about an adapter."""
        if len(self.adapters) == ADAPTERS - 1:
            raise ValueError(f"the switch has room for {ADAPTERS} adapters")
        self._last_number = self._last_number % (ADAPTERS - 1) + 1
        adapter = Adapter(self.guest, self._last_number, self._fitted(options))
        adapter.plug()
        self.adapters.append(adapter)
        return adapter

    def namespace(self, name: str) -> Namespace:
        """A namespace without an adapter."""
        self.namespaces.append(namespace := Namespace(self.guest, name))
        return namespace

    def _for_host(self, options: dict[str, object], driver: str,
                  mode: str | None) -> dict[str, object]:
        """A host's adapter, with the guest's accelerated path unless the options rule it out."""
        provider = self.guest.config.provider
        if self.guest.config.on_connectx and (own := _as_connectx(options)) is not None:
            # The in-tree driver has no connections on mlx5's path, and no way to refuse that.
            offered = driver == "ours" or (provider, mode) == ("mlx5", "datagram")
            options = {"enhanced": int(offered)} | own
        if options.get("verbs") == "connectx":
            other = driver == "ours" and self.module != "ib_ipoib"
            return {"owner": "other" if other else "ib_ipoib"} | options
        if provider != "hfi1" or "netdev" in options:
            return options
        # The in-tree driver breaks three of hfi1's rules. Ours is held to all.
        lenient, strict = {"oversize": "drop", "unrung": "ring"}, {"qp_qkey": "kept"}
        return options | {"netdev": provider, "csum": 0} | (strict if driver == "ours" else lenient)

    def hosts(self, *drivers: str, mode: str | None = None, mtu: int | None = None,
              flavour: str = "mlx", up: bool = True, addresses: bool = True,
              adapter: dict[str, object] | None = None,
              timing: Timing | str | None = None) -> list[Host]:
        """A host for each of "ours" or "intree", or with its own mode as in "ours:connected".

        Without a timing or a profile's name, their adapters get the fabric's default_timing.
        """
        timing = self.default_timing if timing is None else resolve(timing)
        wanted = [driver.partition(":") for driver in drivers]
        options = FLAVOURS[flavour] | (adapter or {})
        self._load_for([driver for driver, _, _ in wanted])
        self.subnet(default_partition(int(str(options.get("mtu", 2048)))))
        adapters = [self._plug(self._for_host(options, driver, mode)) for driver, _, _ in wanted]
        hosts = []
        for plugged, (driver, _, own_mode) in zip(adapters, wanted):
            if timing != Timing():
                plugged.set_timing(timing)
            number = 1 + sum(isinstance(other, Host) for other in self.namespaces)
            hosts.append(host := Host(plugged, number, driver))
            self.namespaces.append(host)
            host.attach(own_mode or mode, mtu, addresses)
        if up:
            self.bring_up(*hosts)
        return hosts

    @staticmethod
    def bring_up(*hosts: Host) -> None:
        for host in hosts:
            host.adapter.wait_active()
            host.up()
        for host in hosts:
            host.wait_carrier()

    def override(self, path: str, value: object) -> None:
        """Write to a file of the guest's, and put its value back at the next reset()."""
        self._restore.append((path, self.guest.read(path)))
        self.guest.write(path, value)

    def set_parameter(self, name: str, value: object) -> None:
        """Change a writable parameter of our driver until the next reset()."""
        self.override(f"/sys/module/{self.module}/parameters/{name}", value)

    def end_processes(self) -> None:
        while self.guest.processes:
            self.guest.processes.pop().kill()

    def _stop_hosts(self) -> None:
        stopped = []
        for host in self.namespaces:
            # The test may have removed the interface, its namespace or its adapter.
            with suppress(OSError):
                if isinstance(host, Host):
                    host.adapter.fault("clear_faults")
                    # What a test has left queued on a slow link would hold up the removal.
                    host.adapter.fault("rate", 0)
                    host.adapter.fault("route", "ok")
                    before = host.counters()
                    for dev in host.interfaces() if host.driver == "intree" else ["ib0"]:
                        host.down(dev)
                    stopped.append((host, before))
        # On removal, the in-tree driver can destroy its CQs before its connections' QPs.
        with suppress(TimeoutError):
            wait_for(lambda: not any(host.counters()["live_qp_rc"] for host, _ in stopped
                                     if host.driver == "intree"), timeout=15)
        # This only saves time: a request that is under way holds a removal up until its next retry.
        with suppress(TimeoutError):
            wait_for(lambda: all((asked := before.delta())["sa_answer"] >= asked["sa_request"]
                                 for _, before in stopped), timeout=SA_RETRY_SECONDS)

    def reset(self) -> None:
        """Remove all but adapter 0, and raise if the kernel or the simulator reported anything.

        The simulator reports each verbs object that is left on an adapter when it is unplugged.
        """
        while self._restore:
            path, value = self._restore.pop()
            if self.guest.exists(path):
                self.guest.write(path, value)
        self.end_processes()
        while self._extra_managers:
            self._extra_managers.pop().stop()
        self._stop_hosts()
        # A sweep that loses an adapter midway keeps the next test waiting for its timeouts.
        with self._sm.paused():
            # With a link, the RDMA core would wait for the paused SM to answer its leaves.
            for adapter in self.adapters:
                if adapter.plugged:
                    adapter.pull_cables()
            while self.adapters:
                if (adapter := self.adapters.pop()).plugged:
                    adapter.unplug()
        while self.namespaces:
            self.namespaces.pop().delete()
        self._drivers_chosen = self._subnet_chosen = False
        # The simulator logs only so many violations until this is cleared.
        self.guest.write(f"{SIMULATOR}/violations", 0)
        self.guest.check()

    def close(self) -> None:
        """Unload everything, so that whatever is still allocated is a leak."""
        self.reset()
        self._sm.stop()
        self._load("none", {})
        self._sm.adapter.unplug()
        self.guest.rmmod("ibsim")
        self.guest.check()
