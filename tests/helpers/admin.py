# SPDX-License-Identifier: GPL-2.0
"""What an administrator sets up around the driver: partitions, children, second ports, bonds."""

import errno
import re
from contextlib import suppress

import pytest

from tests.bed.vm import traffic, wait_for
from tests.bed.vm.opensm import default_partition

PKEY = 0x8012
CHILD = f"ib0.{PKEY:04x}"
PARTITIONS = default_partition() + f"Storage={PKEY & 0x7fff:#06x}, ipoib, mtu=4 : ALL=full;\n"


def with_qkey(*names):
    """PARTITIONS, where those of these names have another Q_Key than OpenSM's default."""
    return "".join(line.replace("ipoib,", "ipoib, Q_Key=0x1234,") if line.startswith(names)
                   else line for line in PARTITIONS.splitlines(keepends=True))


def installed(fabric, count=2, parameters=None, **options):
    """Hosts whose only IPoIB driver is this one, on a subnet that has the partition PKEY."""
    fabric.use("production", **parameters or {})
    fabric.subnet(PARTITIONS)
    return fabric.hosts(*["ours"] * count, **options)


def idle_host(fabric, **options):
    return installed(fabric, 1, up=False, addresses=False, **options)[0]


def link_addresses(shell):
    """The link address of each IPoIB interface in a namespace."""
    found = {}
    for path in shell.glob("/sys/class/net/*/type"):
        name = path.split("/")[4]
        # It may be on its way out.
        with suppress(OSError):
            if shell.read(path) == "32":
                found[name] = shell.read(f"/sys/class/net/{name}/address")
    return found


def interfaces(shell):
    return set(link_addresses(shell))


def interfaces_of(shell, guid):
    return {name for name, address in link_addresses(shell).items()
            if address.endswith(octets(guid))}


def link(shell, dev="ib0"):
    return shell.run(f"ip -d -j link show {dev}").json()[0]


def octets(number):
    return number.to_bytes(8, "big").hex(":")


def start(namespace, dev, *addresses):
    for address in addresses:
        namespace.add_address(address, dev)
    namespace.up(dev)
    namespace.wait_carrier(dev)


def gather_children(host):
    """The in-tree driver makes a sysfs child in the first namespace, wherever its parent is."""
    if host.driver == "intree":
        for name in interfaces_of(host.guest, host.adapter.guid):
            if "." in name:
                host.take(host.guest, name, name)


def add_child(host, *addresses):
    host.set("create_child", f"{PKEY:#x}")
    gather_children(host)
    start(host, CHILD, *addresses)


def assert_child_has_its_own_netdev(a, b, address):
    """On the accelerated path of b, whose child has that address and is deleted here."""
    traffic.tcp(a, b, address, size=1 << 17)
    child, = [qp for qp in b.adapter.table("qps") if qp["pkey"] == f"{PKEY:#x}"]
    assert int(child["received"]) > 64 and b.counters()["live_netdev"] == 2
    b.run(f"ip link del {CHILD}")
    assert b.counters()["live_netdev"] == 1


def take_second_port(host):
    name, = interfaces_of(host.guest, host.adapter.guid + 1)
    host.take(host.guest, name, "ib1")


def bond_ports(hosts, mode, active):
    """Give each host its addresses on bond0, over ib0 and its adapter's second port, ib1."""
    hosts[0].guest.modprobe("bonding", max_bonds=0)
    for host in hosts:
        take_second_port(host)
        host.set_mode(mode, dev="ib1")
        host.run("ip -batch -", stdin=f"""
            link add bond0 type bond mode active-backup fail_over_mac active miimon 50
            link set ib0 master bond0
            link set ib1 master bond0
            link set bond0 mtu {65520 if mode == "connected" else 2044}
            """)
    for host in hosts:
        start(host, "bond0", f"{host.ipv4}/24", f"{host.ipv6}/64")
        wait_slaves(host, "ib0", "ib1")
        host.set("bonding/active_slave", active, "bond0")
    return hosts


def bonded_pair(fabric, mode):
    hosts = installed(fabric, mode=mode, up=False, addresses=False, adapter={"ports": 2})
    return bond_ports(hosts, mode, "ib0")


def wait_slaves(host, *slaves):
    wait_for(lambda: all(host.get("bonding_slave/mii_status", dev) == "up" for dev in slaves),
             f"{host.name}'s bond to see carrier on {slaves}", 120)


def assert_write_refused(host, attribute, value, cause, error=errno.EINVAL):
    """The log is rate-limited, so this repeats the write until the cause appears."""
    def explained():
        since = host.guest.mark()
        with pytest.raises(OSError) as refusal:
            host.set(attribute, value)
        assert refusal.value.errno == error, (attribute, value)
        return host.guest.log(since, cause)

    wait_for(explained, f"{cause!r} after writing {value!r} to {attribute}", 20)


def assert_refused(shell, command, cause):
    result = shell.run(command, check=False)
    assert result.returncode and cause in result.stderr, result


def show(host, option=""):
    """The "name: value" lines. A current setting replaces the maximum that precedes it."""
    return dict(re.findall(r"^\s*([^:\n]+):[ \t]+(\S+)", host.run(f"ethtool {option} ib0").stdout,
                           re.MULTILINE))


def status(host, dev="ib0"):
    return host.run(f"ipoibctl --json status {dev}").json()[0]
