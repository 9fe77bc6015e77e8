# SPDX-License-Identifier: GPL-2.0
"""Many hosts that all start talking at once."""

import pytest

from marks import on
from tests.bed.vm import Config, Fabric, Guest, traffic

# It boots a guest of its own, so it runs beside the configuration with the fewest tests.
pytestmark = on("6.12+swiotlb")

HOSTS, DATAGRAMS = 32, 8


@pytest.fixture
def fabric():
    """On a clock that counts instructions, a busy machine cannot make held packets expire."""
    with Guest(Config(icount=True, skip_idle=False, memory_mib=3072)) as guest:
        yield (fabric := Fabric(guest))
        fabric.reset()


def test_every_datagram_of_an_all_to_all_from_cold_caches_arrives(fabric):
    # All namespaces share one neighbour table, which real hosts would not.
    for threshold in 1, 2, 3:
        fabric.override(f"/proc/sys/net/ipv4/neigh/default/gc_thresh{threshold}", 4 * HOSTS**2)
    hosts = fabric.hosts(*["ours"] * HOSTS, mode="connected")
    assert not any(host.counters()["sa_path"] for host in hosts)

    expected = (HOSTS - 1) * DATAGRAMS
    receivers = [traffic.Endpoint(host, "udp-recv", host.ipv4, port=5001, count=expected,
                                  timeout=120) for host in hosts]
    senders = [traffic.Endpoint(host, "udp-send", *(peer.ipv4 for peer in hosts if peer != host),
                                port=5001, count=DATAGRAMS, id=number)
               for number, host in enumerate(hosts)]
    for sender in senders:
        sender.wait()
    tallies = [receiver.wait(check=False) for receiver in receivers]
    drops = {(host.name, name): count for host in hosts for name, count in host.stats().items()
             if count and ("_drop_" in name or "_error_" in name)}
    assert sum(tally.packets for tally in tallies) == HOSTS * expected == 7936, drops
    assert not any(tally.corrupt or tally.duplicates for tally in tallies)
