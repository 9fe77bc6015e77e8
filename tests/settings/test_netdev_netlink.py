# SPDX-License-Identifier: GPL-2.0
"""Queues, NAPIs, page pools and their statistics, as the kernel's own tools ask for them."""

import pytest

import netdev
from datapath import connections, set_queues
from marks import on, second_tier, without_connectx, without_providers, without_rdmavt
from recovery import qpns, restart, wait_gone
from tests.bed.vm import PROVIDERS, traffic, wait_for

QUEUES = 3


def start_flows(source, sink):
    """To so many addresses that the hash leaves no queue out. Nothing answers them."""
    for path in source.glob("/sys/class/net/ib0/queues/tx-*/xps_cpus"):
        source.write(path, 0)
    source.run(f"ip route replace 203.0.113.0/24 via {sink.ipv4}")
    addresses = [f"203.0.113.{number}" for number in range(1, 65)]
    return traffic.Endpoint(source, "udp-send", *addresses, size=64, gap_us=200000)


def assert_between(before, seen, after):
    """Readings of counters that may be moving, in the order in which they were taken."""
    assert seen
    assert {name: (before[name], count, after[name]) for name, count in seen.items()
            if not before[name] <= count <= after[name]} == {}


def link_stats(host):
    return {name: int(host.get(f"statistics/{name}")) for name in netdev.TRAFFIC.values()}


def checked_totals(host, earlier):
    before, totals = link_stats(host), netdev.totals(host)
    assert totals.keys() == before.keys()
    assert_between(before, totals, link_stats(host))
    assert_between(earlier, before, totals)
    return totals


@on("6.12", "7.3")
@without_providers
def test_queue_statistics_add_up_and_totals_never_go_back(fabric):
    a, b = hosts = fabric.hosts("ours", "ours", mode="connected")
    set_queues(QUEUES, a, b)
    flows = start_flows(a, b)
    wait_for(lambda: all(netdev.queue_stats(b)[f"queue{queue}_rx_packets"]
                         for queue in range(QUEUES)), "traffic on each queue")
    flows.stop()
    for host in hosts:
        before, queues = host.stats(), netdev.queue_stats(host)
        assert len(queues) == 4 * QUEUES
        assert_between(before, queues, host.stats())

    totals = {host: link_stats(host) for host in hosts}
    for change in (lambda host: None, lambda host: set_queues(1, host), lambda host: host.down(),
                   lambda host: host.up(), lambda host: host.set_mode("datagram"),
                   lambda host: set_queues(QUEUES, host)):
        for host in hosts:
            change(host)
            totals[host] = checked_totals(host, totals[host])


def linked_napis(host):
    """One for each queue, the same in both directions."""
    links = netdev.queue_napis(host)
    rx, tx = ([napi for (kind, _), napi in sorted(links.items()) if kind == direction]
              for direction in (netdev.RX, netdev.TX))
    return rx if rx == tx else []


def wait_pools_of(host, ud):
    """Until the pools are the two of UD's NAPI and the two of each queue's. Returns the queues'."""
    def settled():
        napis = linked_napis(host)
        return napis if sorted(netdev.pool_napis(host), key=str) == sorted(
            2 * [ud, *napis], key=str) else None

    return wait_for(settled, "each queue to be linked to the NAPI of its pools")


def ud_napi(host):
    """For a host in datagram mode that has had no connection since it came up."""
    napi, = set(linked_napis(host))
    assert napi in netdev.napis(host) and netdev.pool_napis(host).count(napi) == 2
    return napi


@on("6.12", "7.3", "debug")
@without_providers
def test_queues_and_pools_name_the_napi_that_serves_them(fabric):
    a, b = fabric.hosts("ours", "ours", mode="datagram")
    # Some kernels then give the NAPIs new IDs.
    restart(a)
    ud = ud_napi(a)
    a.set_mode("connected")
    assert ud not in linked_napis(a)
    set_queues(QUEUES, a, b)
    first = linked_napis(a)
    assert len(set(first)) == QUEUES and set(first) < netdev.napis(a)
    start_flows(a, b)
    assert wait_pools_of(a, ud) == first

    def renew(ring):
        """Also destroys pools while their NAPIs are enabled."""
        old = wait_for(lambda: qpns(a), "a connection")
        a.run(f"ethtool -G ib0 rx {ring}")
        wait_gone(a, old)
        return wait_pools_of(a, ud)

    # A connection that opens while an old one is still closing uses its queue's other channel.
    b.adapter.fault("drop_cm_drep", "all")
    # In the first seconds of carrier, announcing the address would renew the links anyway.
    rings, napis = iter(range(16, 48)), first
    for _ in range(3):
        napis = next(new for new in map(renew, rings) if new != napis)
    b.adapter.fault("drop_cm_drep", 0)

    a.set_mode("datagram")
    assert linked_napis(a) == [ud] * QUEUES


@second_tier
@without_rdmavt
@without_providers("mlx5-verbs")
def test_a_providers_queues_are_left_to_it_and_the_totals_include_them(fabric, provider):
    a, b = fabric.hosts("ours", "ours", mode="connected", flavour=provider or "mlx5")
    before = link_stats(b)
    a.ping(b, count=3)
    traffic.tcp(a, b, b.ipv4, size=1 << 18)
    wait_for(lambda: connections(b), "a connection")
    set_queues(1, b)
    totals = checked_totals(b, before)
    assert totals["rx_bytes"] > 1 << 18
    assert netdev.queue_stats(b) == {}
    # mlx5 links its own, and the model of hfi1 none.
    assert (set(netdev.queue_napis(b).values()) == {None}) == (provider == "hfi1")
    assert set(netdev.pool_napis(b)) & netdev.napis(b)
    restart(b)
    checked_totals(b, totals)


@on("7.3")
@pytest.mark.parametrize("flavour", PROVIDERS)
@without_providers
def test_our_napis_and_a_providers_stay_in_the_order_that_a_dump_needs(fabric, flavour):
    """The kernel warns if they do not. It gives ours new IDs each time, and mlx5's keep theirs."""
    host, = fabric.hosts("ours", mode="connected", flavour=flavour)
    # mlx5 has at most a channel for each CPU.
    queues = fabric.guest.config.cpus
    set_queues(1, host)
    ours = 1 + 2 * queues
    for change in lambda: set_queues(queues, host), lambda: restart(host):
        change()
        assert len(netdev.napis(host)) > ours


@second_tier
@without_rdmavt
@without_connectx
def test_sysfs_shows_the_vectors_that_the_adapter_was_asked_for(fabric):
    # The second does not start at vector 0.
    b, a = fabric.hosts("ours", "ours", mode="connected")
    set_queues(QUEUES, a, b)
    start_flows(a, b)
    for host in a, b:
        vectors = host.get("completion_vectors").split(" ")
        assert len(set(vectors)) == QUEUES
        wait_for(lambda: sorted(qp["recv_vector"] for qp in connections(host)) == sorted(vectors),
                 "a connection on each of those vectors")
        assert host.get("ud_completion_vector") == vectors[0]
        assert vectors[0] in {qp["recv_vector"] for qp in host.adapter.table("qps")
                              if qp["type"] == "ud"}
    assert a.get("ud_completion_vector") != b.get("ud_completion_vector")
