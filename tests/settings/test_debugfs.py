# SPDX-License-Identifier: GPL-2.0
"""The files NAME_path and NAME_mcg in debugfs, against the in-tree driver's."""

import re

import pytest

from admin import CHILD, PKEY, idle_host, installed, interfaces_of, start, status
from marks import also_checked, from_the_oldest, second_tier
from tests.bed.vm import traffic, wait_for

DEBUGFS = "/sys/kernel/debug"
JOINED, SENT_TO = "233.252.0.1", "233.252.0.2"
JOINED_MGID, SENT_TO_MGID = (f"ff12:401b:ffff:0:0:0:9fc:{number}" for number in (1, 2))


def records(guest, name, directory="ipoib"):
    """Each record's text by its GID, in the file's order."""
    text = guest.run(["cat", f"{DEBUGFS}/{directory}/{name}"]).stdout
    found = re.findall(r"GID: (\S+)\n((?:  .*\n)+)\n", text)
    assert "".join(f"GID: {gid}\n{fields}\n" for gid, fields in dict(found).items()) == text
    return dict(found)


def names(guest, directory="ipoib"):
    files = {path.split("/")[-1] for path in guest.glob(f"{DEBUGFS}/{directory}/*")}
    found = {file.rpartition("_")[0] for file in files}
    assert files == {f"{name}_{kind}" for name in found for kind in ("path", "mcg")}
    return found


def absent_port(number):
    """A link address at which nothing answers, and its GID."""
    return ("00:00:00:99:fe:80" + ":00" * 12 + ":" + number.to_bytes(2, "big").hex(":"),
            f"fe80:0:0:0:0:0:0:{number:x}")


@from_the_oldest
def test_files_read_as_the_in_tree_drivers_do(fabric):
    guest = fabric.guest
    peer, *hosts = fabric.hosts("ours", "ours", "intree", mode="datagram", up=False)
    absent, absent_gid = absent_port(0x99)
    for host in peer, *hosts:
        # Router solicitations would add to each host's groups and peers.
        host.sysctl("net.ipv6.conf.ib0.disable_ipv6", 1)
    for host in hosts:
        # Each interface needs a name that no other has.
        host.run(f"ip link set ib0 name {host.name}")
        host.adapter.wait_active()
        start(host, host.name)
    fabric.bring_up(peer)
    peer.run(f"ip address add {SENT_TO}/32 dev ib0 autojoin")
    for host in hosts:
        host.run(f"""ip address add {JOINED}/32 dev {host.name} autojoin
                     ip neigh add 192.0.2.99 lladdr {absent} dev {host.name}
                     ip route add 224.0.0.0/4 dev {host.name}""")
        host.ping(peer)
        traffic.Endpoint(host, "udp-send", "192.0.2.99", count=1).wait()
        traffic.Endpoint(host, "udp-send", SENT_TO, size=64, gap_us=200000)

    def views(kind):
        return [records(guest, f"{host.name}_{kind}", directory)
                for host, directory in zip(hosts, ("ipoib_ng", "ipoib"))]

    ours, theirs = views("path")
    assert list(ours.items()) == list(theirs.items()) and len(ours) == 2
    assert ours.pop(absent_gid).split() == ["complete:", "no"]
    assert f"0x{peer.adapter.lid:04x}" in ours.popitem()[1]

    def joined():
        found = [[(gid, re.sub(r"created: +-?\d+", "created", fields))
                  for gid, fields in view.items() if gid in wanted and
                  re.search("queuelen: +0\n  complete: +yes", fields)] for view in views("mcg")]
        return all(len(view) == len(wanted) for view in found) and found

    wanted = JOINED_MGID, SENT_TO_MGID, "ff12:401b:ffff:0:0:0:ffff:ffff"
    ours, theirs = wait_for(joined, "the joins")
    assert ours == theirs
    assert [fields.split()[-1] for _, fields in ours] == ["no", "yes", "no"]
    # Both are in jiffies, of which a second has at most 1000.
    ours, theirs = (int(view[JOINED_MGID].split()[1]) for view in views("mcg"))
    assert abs(theirs - ours) < 1000 * float(guest.read("/proc/uptime").split()[0])


@also_checked
@pytest.mark.parametrize("driver", ["ours", pytest.param("intree", marks=second_tier)])
def test_files_follow_their_interface_even_while_they_are_open(fabric, driver):
    guest = fabric.guest
    fabric.use("production" if driver == "ours" else "intree")
    others = names(guest)
    host, = fabric.hosts(driver, up=False, addresses=False)
    host.run("ip link set ib0 name port; ip link add link port name kid type ipoib")
    assert names(guest) - others == {"port", "kid"}
    assert records(guest, "kid_path") == records(guest, "kid_mcg") == {}
    fabric.namespace("box").take(host, "kid", "moved")
    assert names(guest) - others == {"port", "moved"}

    reader = guest.start(f"""exec 3< {DEBUGFS}/ipoib/port_mcg; echo open
                             while [ -e {DEBUGFS}/ipoib/port_mcg ]; do sleep 0.1; done; cat <&3""")
    reader.wait_output("open")
    host.adapter.unplug()
    assert "Input/output error" in reader.wait(check=False).stderr
    assert names(guest) == others
    fabric.use("none")
    assert not guest.exists(f"{DEBUGFS}/ipoib")


@also_checked
def test_a_shared_name_goes_to_the_initial_namespace_or_else_to_its_first_user(fabric):
    """Only the interface that is up has groups, which tells whose files they are."""
    guest, since = fabric.guest, fabric.guest.mark()
    host, = installed(fabric, 1)
    first, second = fabric.namespace("first"), fabric.namespace("second")

    def add_idle(namespace):
        host.run("ip link add link ib0 name idle type ipoib")
        namespace.take(host, "idle", CHILD)

    add_idle(first)
    host.set("create_child", f"{PKEY:#x}")
    host.up(CHILD)
    host.wait_carrier(CHILD)
    add_idle(second)
    assert not records(guest, f"{CHILD}_mcg")
    first.run(f"ip link delete {CHILD}")
    assert records(guest, f"{CHILD}_mcg")
    second.run(f"ip link set {CHILD} netns 1")
    assert not records(guest, f"{CHILD}_mcg")
    guest.run(f"ip link set {CHILD} name renamed")
    assert records(guest, f"{CHILD}_mcg") and not records(guest, "renamed_mcg")
    assert not guest.log(since, "debugfs")


@second_tier
def test_a_second_build_has_a_directory_of_its_own(fabric):
    host, guest = idle_host(fabric), fabric.guest
    host.run("ip link set ib0 name port")
    since, before = guest.mark(), names(guest)
    guest.load("driver")
    try:
        second, = interfaces_of(guest, host.adapter.guid)
        assert second in names(guest, "ipoib_ng")
    finally:
        guest.rmmod("ipoib_ng")
    assert "port" in before and names(guest) == before
    assert not guest.exists(f"{DEBUGFS}/ipoib_ng") and not guest.log(since, "debugfs")


@second_tier
def test_thousands_of_ports_are_each_listed_once_and_in_order(fabric):
    host, = installed(fabric, 1, up=False)
    ports = [absent_port(number) for number in range(1, 2001)]
    # These are other queue pairs on the first ports.
    siblings = [address.replace(":99:", ":98:", 1) for address, _ in ports[:10]]
    addresses = [address for address, _ in reversed(ports)] + siblings
    neighbours = {f"198.18.{number // 250}.{number % 250 + 1}": address
                  for number, address in enumerate(addresses)}
    host.run("ip link set ib0 name crowded")
    start(host, "crowded")
    host.run("ip -batch -", stdin="route add 198.18.0.0/16 dev crowded\n" + "".join(
        f"neigh add {ip} lladdr {address} dev crowded\n" for ip, address in neighbours.items()))
    host.run(["bash", "-c", 'for ip; do echo > "/dev/udp/$ip/9"; done', "-", *neighbours])
    wait_for(lambda: status(host, "crowded")["peers"] == len(addresses), "the peers")
    assert list(records(fabric.guest, "crowded_path")) == [gid for _, gid in ports]
