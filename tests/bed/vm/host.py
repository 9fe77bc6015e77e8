# SPDX-License-Identifier: GPL-2.0
"""A host: a network namespace that holds one adapter's interface as ib0."""

import re

from . import netlink
from .adapter import Adapter
from .guest import Guest
from .shell import CommandFailed, Result, Shell
from .waiting import Counters, wait_for

DRIVERS = ("ours", "intree")
CONNECTED_MTU = 65520


class Namespace(Shell):
    """A network namespace that ip(8) knows by its name. Its addresses need no DAD wait."""

    def __init__(self, guest: Guest, name: str) -> None:
        super().__init__(guest.channel, guest.processes, name)
        self.guest = guest
        self.name = name
        self._fd = guest.call("netns-add", self.netns_path)[0]
        self.write("/proc/sys/net/ipv6/conf/default/accept_dad", 0)
        self.up("lo")

    def delete(self) -> None:
        if self._fd >= 0:
            self.guest.call("netns-del", self.netns_path, b"%d" % self._fd)
        self._fd = -1

    def take(self, source: Shell, interface: str, name: str = "ib0") -> None:
        """Move an interface here from another namespace."""
        index = int(source.read(f"/sys/class/net/{interface}/ifindex"))
        netlink.move(source, index, self._fd, name)

    def interfaces(self) -> list[str]:
        """The IPoIB ones."""
        return [path.split("/")[4] for path in self.glob("/sys/class/net/*/pkey")]

    def get(self, attribute: str, dev: str = "ib0") -> str:
        """Read one of the interface's sysfs files."""
        return self.read(f"/sys/class/net/{dev}/{attribute}")

    def set(self, attribute: str, value: object, dev: str = "ib0") -> None:
        self.write(f"/sys/class/net/{dev}/{attribute}", value)

    def sysctl(self, name: str, value: object) -> None:
        self.write("/proc/sys/" + name.replace(".", "/"), value)

    def up(self, dev: str = "ib0") -> None:
        netlink.set_up(self, dev, True)

    def down(self, dev: str = "ib0") -> None:
        """The kernel drops the interface's IPv6 addresses, unless keep_addr_on_down is set."""
        netlink.set_up(self, dev, False)

    def add_address(self, cidr: str, dev: str = "ib0") -> None:
        netlink.add_address(self, int(self.get("ifindex", dev)), cidr)

    def set_mtu(self, mtu: int, dev: str = "ib0") -> None:
        self.set("mtu", mtu, dev)

    def set_offload_sizes(self, gso: int, gro: int, dev: str = "ib0") -> None:
        netlink.set_offload_sizes(self, dev, gso, gro)

    def set_mode(self, mode: str, mtu: int | None = None, dev: str = "ib0") -> None:
        """Connected mode gets the largest MTU unless another is given."""
        # The in-tree driver insists on the newline.
        self.set("mode", f"{mode}\n", dev)
        if mtu or mode == "connected":
            self.set_mtu(mtu or self.largest_mtu(), dev)

    def largest_mtu(self) -> int:
        return CONNECTED_MTU

    def has_carrier(self, dev: str = "ib0") -> bool:
        # Unlike "carrier", this changes only once the stack has seen the link come up.
        return self.get("operstate", dev) == "up"

    def wait_carrier(self, dev: str = "ib0", present: bool = True, timeout: float = 120) -> None:
        wait_for(lambda: self._poll_carrier(dev) == present,
                 f"{'carrier' if present else 'no carrier'} on {self.name}'s {dev}", timeout)

    def _poll_carrier(self, dev: str) -> bool:
        netlink.sync_link_state(self, dev)
        return self.has_carrier(dev)

    def stats(self, dev: str = "ib0") -> Counters:
        """ethtool -S."""
        return Counters(lambda: self.run(["ethtool", "-S", dev]).stdout)

    def ping(self, target: "Host | str", *options: object, count: int = 1, size: int = 56,
             wait: int = 20, check: bool = True) -> Result:
        """Send `count` requests. With `check`, every one must be answered."""
        address = target if isinstance(target, str) else target.ipv4
        # All at once: after the first answer, ping waits only two round trips for the others.
        result = self.run(["ping", "-n", "-c", count, "-l", count, "-i", 0.01, "-W", wait,
                           "-s", size, *options, address], timeout=wait + 120, check=check)
        if check and not re.search(r" 0% packet loss", result.stdout):
            raise CommandFailed(str(result))
        return result


class Host(Namespace):
    """Host N is the namespace hN, with the addresses 192.0.2.N/24 and 2001:db8::N/64."""

    def __init__(self, adapter: Adapter, number: int, driver: str) -> None:
        if driver not in DRIVERS:
            raise ValueError(f"unknown driver {driver!r}: use one of {DRIVERS}")
        super().__init__(adapter.guest, f"h{number}")
        self.adapter = adapter
        self.driver = driver
        self.ipv4 = f"192.0.2.{number}"
        self.ipv6 = f"2001:db8::{number}"
        self.sysctl("net.ipv6.conf.default.keep_addr_on_down", 1)

    def largest_mtu(self) -> int:
        """In-tree's receive buffer is a page for each of the SRQ's SGEs."""
        if self.driver == "ours":
            return CONNECTED_MTU
        pages = int(str(self.adapter.options.get("max_srq_sge", 16)))
        return min(CONNECTED_MTU, pages * self.guest.kernel.machine.page_size - 16)

    def address(self, version: int) -> str:
        return {4: self.ipv4, 6: self.ipv6}[version]

    def counters(self) -> Counters:
        """The simulator's counters for this host's adapter."""
        return self.adapter.counters()

    def attach(self, mode: str | None = None, mtu: int | None = None,
               addresses: bool = True) -> None:
        """Take the adapter's interface and leave it down. Call it again after a replug."""
        self.take(self.guest, self._find_interface())
        if mode:
            self.set_mode(mode, mtu)
        elif mtu:
            self.set_mtu(mtu)
        if addresses:
            self.add_address(f"{self.ipv4}/24")
            self.add_address(f"{self.ipv6}/64")

    def _find_interface(self) -> str:
        guid = f"{self.adapter.guid:016x}"
        # Each loaded driver has made one, and only ours has cm_transport.
        ours = {path.split("/")[4] for path in self.guest.glob("/sys/class/net/*/cm_transport")}
        every = {path.split("/")[4] for path in self.guest.glob("/sys/class/net/*/pkey")}
        for name in ours if self.driver == "ours" else every - ours:
            if self.guest.read(f"/sys/class/net/{name}/address").replace(":", "").endswith(guid):
                return name
        raise LookupError(f"driver {self.driver!r} made no interface for {self.adapter.name}")
