# SPDX-License-Identifier: GPL-2.0
"""What the fault tests share: small fabrics, a flow to watch, and views of the adapter."""

from admin import status
from tests.bed.vm import traffic, wait_for

# Filling a default SRQ takes the checking kernel longer than most of these tests.
RING = 32
# The UD ring is never smaller.
UD_BUFFERS = 64


def build(fabric, *drivers, flavour="mlx", **adapter):
    """Hosts in connected mode, with one queue and so one connection to a peer unless told."""
    beside_in_tree = any(driver.startswith("intree") for driver in drivers)
    fabric.use("both" if beside_in_tree else "production", recv_queue_size=RING)
    return fabric.hosts(*drivers, mode="connected", flavour=flavour,
                        adapter={"vectors": 1} | adapter)


def ud_buffers(host, ring=UD_BUFFERS):
    """Those that the UD QP has. It receives nothing beside mlx5's accelerated path."""
    beside = host.adapter.is_connectx and status(host)["ud_path"] == "accelerated"
    return 1 if beside else ring


def qps(host, kind="rc"):
    return [qp for qp in host.adapter.table("qps") if qp["type"] == kind]


def qpns(host, kind="rc"):
    return {qp["qpn"] for qp in qps(host, kind)}


def wait_qps(host, count, kind="rc"):
    wait_for(lambda: [qp["state"] for qp in qps(host, kind)] == ["RTS"] * count,
             f"{host.name} to have {count} {kind} QPs")


def wait_gone(host, old, kind="rc"):
    assert old
    wait_for(lambda: not old & qpns(host, kind), f"{host.name} to destroy the QPs {old}")


def reaches(host, address):
    wait_for(lambda: not host.ping(address, wait=1, check=False).returncode, f"{address} to reply")


def wait_count(snapshot, name, count=1):
    wait_for(lambda: snapshot.delta()[name] >= count, f"{name} to grow by {count}")


def wait_fired(host, switch):
    wait_for(lambda: host.guest.read(f"{host.adapter.debugfs}/{switch}") == "0",
             f"{switch} to be used up on {host.name}")


def set_neighbours(host, neighbours):
    host.run("ip -batch -", stdin="".join(f"neigh replace {address} lladdr {lladdr} dev ib0\n"
                                          for address, lladdr in neighbours.items()))


def introduce(host, *peers):
    """Spare the host ARP, which would warm the driver's caches."""
    set_neighbours(host, {peer.ipv4: peer.get("address") for peer in peers})


def restart(host):
    """The driver forgets its peers, paths and groups."""
    host.down()
    host.up()
    host.wait_carrier()


def forget(host, peer):
    """Make the peer cold. Answering its next neighbour probe would fetch its path again."""
    peer.run("ip neigh flush dev ib0")
    restart(host)


def disconnect(opener, acceptor):
    """Close the opener's connections in an orderly way, and let it open new ones."""
    opener.set_mode("datagram")
    wait_qps(opener, 0)
    if acceptor.driver == "ours":
        wait_qps(acceptor, 0)
    opener.set_mode("connected")


def move_to_new_lids(fabric, *hosts, **sm_options):
    """Returns the LIDs. An SM with no record of a port keeps the one that it finds there."""
    # The SM remembers the moves of earlier tests, so any adapter may have any LID.
    taken = {adapter.lid for adapter in (fabric.sm.adapter, *fabric.adapters)}
    lids = sorted(set(range(900, 1000)) - taken)[:len(hosts)]
    fabric.sm.stop()
    for host, lid in zip(hosts, lids):
        host.adapter.fault("lid", lid)
    fabric.guest.run(f"rm -f {fabric.sm.directory}/guid2lid")
    fabric.sm.start(**sm_options)
    fabric.sm.wait_master()
    assert [host.adapter.lid for host in hosts] == lids
    return lids


class Flow:
    """Checked datagrams at a gentle rate. Nothing above the driver repairs a loss."""

    def __init__(self, source, sink, address=None, **options):
        address = address or sink.ipv4
        options = {"size": 200, "gap_us": 40000, "timeout": 600} | options
        self.source, self.sink = source, sink
        self.receiver = traffic.Endpoint(sink, "udp-recv", address, **options)
        self.sender = traffic.Endpoint(source, "udp-send", address, port=self.receiver.port,
                                       **options)

    def wait(self, transport=None, count=3):
        """Wait for more datagrams, and for that many to come by the transport if one is named."""
        if transport:
            wait_count(self.sink.counters(), f"{transport}_rx_udp", count)
        goal = self.receiver.progress().packets + (1 if transport else count)
        wait_for(lambda: self.receiver.progress().packets >= goal,
                 f"datagrams from {self.source.name} to reach {self.sink.name}")
        return self

    def finish(self, lossless=False):
        sent = self.sender.stop(check=lossless).packets
        if lossless:
            wait_for(lambda: self.receiver.progress().packets == sent,
                     f"all {sent} datagrams to arrive", 20)
        received = self.receiver.stop()
        assert received.packets and not received.corrupt and not received.duplicates
