# SPDX-License-Identifier: GPL-2.0
"""Each incident is caused, and must be named on the right host, and only while it lasts."""

import pytest

from admin import installed, status
from ctl import CHECK, ask, guid, peer, wait_peer
from marks import checked_in_full, second_tier, with_connectx, without_connectx, without_providers
from recovery import Flow, build, introduce
from tests.bed.vm import Timing, traffic, wait_for


def findings(host):
    result = host.run(CHECK, check=False)
    failed = any(found["severity"] == "failure" for found in result.json())
    assert result.returncode == (7 if failed else 0) and not result.stderr, result
    return result.json()


def wait_named(host, check, culprit=None, severity="warning", saying=""):
    """Meanwhile, the host may fail for nothing else."""
    def named():
        found = findings(host)
        assert all(each["severity"] == "warning" or each["check"] == check for each in found), found
        return [each for each in found if (each["check"], each["severity"]) == (check, severity) and
                saying in each["problem"] and
                (not culprit or each["peer"] in (culprit.ipv4, guid(culprit)))]

    found = wait_for(named, f"{host.name} to find {check}", 120)[0]
    assert not culprit or found["peer"] in found["problem"]
    return found


def wait_quiet(*hosts):
    for host in hosts:
        wait_for(lambda: not findings(host), f"{host.name} to find nothing", 120)


def top(host):
    return ask(host, "top", "--count", "1", "--every", "0.5")


def flood(source, sink, **options):
    return traffic.Endpoint(source, "udp-send", sink.ipv4, timeout=600, **options)


@with_connectx
@pytest.mark.parametrize("mode", ["connected", pytest.param("datagram", marks=second_tier)])
def test_dead_server_fails_only_its_own_check(fabric, mode):
    a, b, c = installed(fabric, 3, mode=mode)
    flows = Flow(a, b, gap_us=10000).wait(), Flow(a, c).wait()
    b.adapter.fault("link", "down")
    b.wait_carrier(present=False)
    wait_named(b, "carrier", severity="failure")
    wait_named(a, "unreachable", b)
    wait_quiet(c)

    b.adapter.fault("link", "up")
    b.wait_carrier()
    flows[0].wait()
    wait_quiet(a, b)


def test_losses_are_charged_to_their_peer_and_end_with_their_cause(fabric):
    a, b, c = installed(fabric, 3)
    introduce(a, b)
    Flow(a, c).wait()
    b.adapter.fault("link", "down")
    fabric.sm.sweep()
    wait_for(lambda: f"{b.adapter.guid:016x}" not in a.guest.run("saquery -C sim0").stdout,
             "the SM to forget the port")
    sender = flood(a, b, gap_us=5000)
    wait_named(a, "no-path", b)
    wait_named(a, "drops", b, saying="tx_drop_no_path")
    wait_for(lambda: peer(a, b)["tx_dropped"] >= 200, "200 losses")
    assert peer(a, b)["waited_ms"] > 500 and not peer(a, c)["tx_dropped"]
    assert top(a)["troubled"][0]["guid"] == guid(b)

    b.adapter.fault("link", "up")
    b.wait_carrier()
    Flow(a, b).wait()
    sender.process.kill()
    wait_quiet(a)
    stats = a.stats()
    assert peer(a, b)["tx_dropped"] == stats["tx_dropped"] - stats["tx_drop_no_group"]


@checked_in_full
@with_connectx
def test_receiver_shows_that_its_ring_runs_empty(fabric):
    a, b = installed(fabric, mode="connected")
    Flow(a, b).wait("rc").finish()
    assert not b.stats()["rx_ring_empty"]
    b.run("ethtool -G ib0 rx 2")
    b.adapter.set_timing(Timing(irq_delay_us=500))
    stream = traffic.Stream(a, b, b.ipv4)
    found = wait_named(b, "ring-empty", severity="failure")
    assert "rx is 2" in found["problem"] and "ethtool -G" in found["advice"]
    wait_for(lambda: (row := top(b)["interfaces"][0])["ran_empty_per_second"] and
             row["ring_used_percent"] == 100, "top to show the ring")
    assert all(each["severity"] == "warning" for each in findings(a))
    stream.finish()

    wait_quiet(b, a)
    b.down()
    stats = b.stats()
    rings = {ring["queue"]: ring["ran_empty"] for ring in status(b)["rings"]}
    assert sum(rings.values()) == stats["rx_ring_empty"]
    rings.pop(None, None)
    assert rings == {queue: stats[f"queue{queue}_rx_ring_empty"] for queue in rings}


@without_providers
def test_ring_of_datagrams_counts_as_empty_only_when_it_has_run_empty(fabric):
    a, b = build(fabric, "ours:datagram", "ours:datagram")
    introduce(a, b)
    a.ping(b)

    def burst(count):
        b.adapter.fault("pause_ms", 60000)
        sent = a.counters()
        flood(a, b, count=count, size=100).wait()
        wait_for(lambda: sent.delta()["ud_tx_udp"] == count, "the burst")
        taken = b.stats()
        b.adapter.fault("clear_faults")
        wait_for(lambda: taken.delta()["ud_rx_packets"] >= 40, "the backlog")
        return next(ring for ring in status(b)["rings"] if ring["queue"] is None)

    assert burst(40).items() >= {"buffers": 64, "ran_empty": 0}.items()
    assert burst(100)["ran_empty"] == 1
    wait_for(lambda: status(b)["rings"][0]["buffers_used"] < 10, "the peak to pass")
    b.run("ethtool -G ib0 rx 128")
    assert status(b)["rings"][0].items() >= {"buffers": 128, "ran_empty": 1}.items()


@without_connectx
@pytest.mark.parametrize("trouble", ["slow link", "stall",
                                     pytest.param("lost packets", marks=second_tier)])
def test_one_slow_peer_of_several_is_named(fabric, trouble):
    a, slow, *others = installed(fabric, 4, mode="connected")
    for host in slow, *others:
        Flow(a, host).wait("rc")
    wait_peer(a, slow, state="connected")
    assert wait_for(lambda: peer(a, slow)["round_trip_us"], "a round trip") < 10_000_000

    def cause():
        if trouble == "stall":
            slow.adapter.fault("rnr_ms", 1500)
        elif trouble == "lost packets":
            slow.adapter.fault("drop_ack", 5)
        return True

    if trouble == "slow link":
        slow.adapter.set_timing(Timing(rate=8))
        traffic.Stream(a, slow, slow.ipv4)
    wait_for(lambda: cause() and [found for found in findings(a) if found["check"] == "slow-peer"
                                  and found["peer"] == slow.ipv4], "the warning")
    wait_for(lambda: cause() and [(row["ip_addresses"][0], row["wait_percent"] > 25)
                                  for row in top(a)["troubled"][:1]] == [(slow.ipv4, True)],
             "top to name the peer")
    wait_for(lambda: cause() and (row := peer(a, slow))["waiting"] + row["in_flight"] and
             row["waited_ms"] > 2 * max(peer(a, other)["waited_ms"] for other in others),
             "peers to show the wait")
    for host in others:
        wait_for(lambda: cause() and not findings(host), f"{host.name} to find nothing")

    fabric.end_processes()
    slow.adapter.set_timing(Timing())
    waited = peer(a, slow)["waited_ms"]
    for host in a, slow:
        host.set_mode("datagram")
    wait_for(lambda: not peer(a, slow)["connections"], "the connections to close")
    assert peer(a, slow)["waited_ms"] > waited / 2


@pytest.mark.parametrize("odd, usual", [
    ("datagram", "connected"), pytest.param("connected", "datagram", marks=second_tier)])
def test_host_in_another_mode_than_its_peers_is_noted(fabric, odd, usual):
    hosts = installed(fabric, 4, mode=usual)
    hosts[0].set_mode(odd)
    for source in hosts:
        traffic.Endpoint(source, "udp-send", *(host.ipv4 for host in hosts if host is not source),
                         size=100, gap_us=50000, timeout=600)
    wait_named(hosts[0], "mode", saying=f"in {odd} mode, but 3 of its 3 peers")
    wait_quiet(*hosts[1:])
    hosts[0].set_mode(usual)
    wait_quiet(hosts[0])


def test_two_limited_members_are_told_why_they_cannot_talk(fabric):
    a, b, server = installed(fabric, 3)
    fabric.sm.set_partitions("Default=0x7fff, ipoib, mtu=4 : ALL=limited, SELF=full, "
                             f"{server.adapter.guid:#x}=full;\n")
    wait_for(lambda: [status(host)["membership"] for host in (a, b, server)] ==
             ["limited", "limited", "full"], "the new memberships")
    Flow(a, server).wait()
    wait_quiet(a)

    flood(a, b, gap_us=100000)
    wait_named(a, "limited-members", b, saying="two limited members cannot talk")
    wait_quiet(server)
    assert "limited member" in a.run(f"ipoibctl ping -w 0.3 {b.ipv4}", check=False).stdout
