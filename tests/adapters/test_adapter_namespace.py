# SPDX-License-Identifier: GPL-2.0
"""An adapter that belongs to a network namespace, with `rdma system set netns exclusive`."""

from dataclasses import replace

from admin import interfaces_of
from marks import on, second_tier
from tests.bed.vm import Fabric, Guest, wait_for


def places(fabric, driver):
    """Where the adapter's interfaces are after each step."""
    guest = fabric.guest
    fabric.use("production" if driver == "ours" else "intree")
    peer, = fabric.hosts(driver)
    adapter = fabric.plug()
    adapter.wait_active()
    guid, box = adapter.guid, fabric.namespace("box")
    seen = {}

    def look(step):
        seen[step] = [len(interfaces_of(shell, guid)) for shell in (guest, box)]

    # The adapter answers no management datagrams while it moves, and a sweep would give it up.
    with fabric.sm.paused():
        guest.run(f"rdma dev set {adapter.name} netns box")
    look("moved")
    home = box if seen["moved"][1] else guest
    name, = interfaces_of(home, guid)
    home.run(f"ip address add 192.0.2.50/24 dev {name}; ip link set {name} up")
    wait_for(lambda: not home.run(f"ping -c 1 -W 1 {peer.ipv4}", check=False).returncode, "a reply")
    home.run(f"ip link add link {name} name kid type ipoib")
    look("with a child")
    # The in-tree driver puts this kind of child in the initial namespace, wherever its parent is.
    home.write(f"/sys/class/net/{name}/create_child", "0x8001")
    assert (home if driver == "ours" else guest).exists(f"/sys/class/net/{name}.8001")

    fabric.use("none")
    fabric.use("production" if driver == "ours" else "intree")
    look("reloaded")

    box.delete()
    wait_for(lambda: guest.exists(adapter.port) and len(interfaces_of(guest, guid)) == 1,
             "the adapter and its interface to return to the initial namespace")
    fabric.reset()
    return seen


@second_tier
@on("6.12", "7.3")
def test_interfaces_appear_where_the_kernels_own_driver_puts_them(guest):
    # The mode cannot change while a namespace exists, and one may linger in a shared guest.
    with Guest(replace(guest.config, parallel=False)) as own:
        fabric = Fabric(own)
        own.run("rdma system set netns exclusive")
        ours, theirs = places(fabric, "ours"), places(fabric, "intree")
    assert ours == theirs
    if guest.config.kernel == "7.3":
        assert ours == {"moved": [0, 1], "with a child": [0, 2], "reloaded": [0, 1]}
