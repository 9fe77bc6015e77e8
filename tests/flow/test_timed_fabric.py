# SPDX-License-Identifier: GPL-2.0
"""Flow control on a fabric that takes time. Each test plays one scene on both drivers.

The clock counts instructions. Both drivers' figures are printed, so a failure shows them.
"""

from dataclasses import replace
from statistics import median

import pytest

from marks import second_tier, without_connectx
from scenes import (FOR_EVER, MIB, MS, SAME, SECOND, both, first, lost, mbits, measure, node,
                    on_every_queue, reordered, tcp, udp, warm)
from tests.bed.differential.scene import TESTED, Event, Flow, Node, Scene
from tests.bed.differential.verdict import JIFFY_US
from tests.bed.vm import traffic


@pytest.fixture
def own_bed(bed):
    """For a test that changes its hosts in ways that the next scene would not undo."""
    yield bed
    bed.clear()


def test_receiver_that_wakes_late_loses_nothing_of_a_flood(bed):
    scene = warm([node(queues=8), node(queues=8, wake_delay_us=2 * MS)], [udp(0, 1, 6000, 5000)])
    assert lost(both(bed, on_every_queue(scene))) == (0, 0)


@second_tier
@without_connectx
def test_flood_to_a_receiver_that_wakes_late_does_not_delay_another_peer(bed):
    """On a ConnectX, whose thread shares the one CPU, the worst delay varies from run to run."""
    scene = warm([node(queues=8), node(queues=8, wake_delay_us=2 * MS), node()],
                 [udp(0, 2, 200, 120, gap_us=2 * MS), udp(0, 1, 6000, 5000)])
    runs = both(bed, on_every_queue(scene))
    ours, intree = first(runs, "worst_us")
    assert ours <= intree + MS
    assert lost(runs, slice(1)) == (0, 0)


@second_tier
def test_six_floods_to_one_host_lose_nothing(bed):
    scene = warm([node(queues=8)] + [node()] * 6,
                 [udp(source, 0, 60000, 250) for source in range(1, 7)])
    assert lost(both(bed, scene))[0] == 0


@pytest.mark.parametrize("streams, mib, rate, round_trip_us", [
    (8, 4, 2000, 2 * MS), pytest.param(1, 64, 0, 10 * MS, marks=second_tier)])
def test_tcp_over_a_distance_is_as_fast_as_with_the_in_tree_driver(bed, streams, mib, rate,
                                                                   round_trip_us):
    scene = warm([node(rate, latency_us=round_trip_us // 4)] * 2, [tcp(0, 1, mib)] * streams)
    runs = both(bed, scene)
    ours, intree = mbits(runs, scene)
    assert ours * SAME >= intree
    assert lost(runs) == (0, 0)


@pytest.mark.parametrize("mode, pause_ms, gap_us", [
    ("connected", 40, 500), pytest.param("datagram", 40, 500, marks=second_tier),
    pytest.param("connected", 150, 1000, marks=second_tier)])
def test_pause_of_the_receiver_costs_an_in_tree_sender_nothing(bed, mode, pause_ms, gap_us):
    runs = both(bed, warm([node(driver="intree"), node(mode=mode)],
                          [udp(0, 1, 1400, 500, gap_us=gap_us)],
                          Event(50 * MS, 1, "pause_ms", pause_ms)))
    assert lost(runs) == (0, 0)
    assert measure("new connections", runs, lambda run: run.counters[0]["cm_req"]) == (0, 0)
    assert min(first(runs, "worst_us")) > 0.9 * pause_ms * MS


@second_tier
def test_short_burst_to_an_idle_host_with_eight_queues_does_not_wait(bed):
    scene = warm([node(queues=8), node(queues=8, wake_delay_us=100)], [udp(0, 1, 1400, 6)])
    runs = both(bed, on_every_queue(scene))
    ours, intree = first(runs, "worst_us")
    assert ours <= 2 * intree
    assert lost(runs) == (0, 0)


@second_tier
def test_flows_that_start_on_other_queues_of_a_full_link_stay_in_order(bed):
    flows = [udp(0, 1, 6000, 250, connected=True, start_us=n * MS) for n in range(8)]
    runs = both(bed, warm([node(queues=8, verbs_delay_us=MS)] * 2, flows))
    assert reordered(runs) == (0, 0)
    assert lost(runs)[0] == 0


@second_tier
def test_one_more_caller_costs_the_others_nothing_while_no_memory_is_available(own_bed):
    """The kernel reckons that none is, though there are 150 MiB of free pages."""
    watermarks, huge_pages = "/proc/sys/vm/watermark_scale_factor", "/proc/sys/vm/nr_hugepages"
    fabric = own_bed.fabric
    flows = [udp(source, 0, 1400, 50, gap_us=60 * MS, start_us=SECOND + source * MS)
             for source in range(1, 21)]
    scene = warm([node()] + [node(driver="intree")] * 21, flows)
    scene = replace(scene, flows=(*flows, udp(21, 0, 1400, 50, gap_us=60 * MS, start_us=1500 * MS)))
    for driver in "ours", "intree":
        own_bed.hosts(scene, driver)

    runs = []
    for driver in "ours", "intree":
        fabric.override(watermarks, 10)
        fabric.override(huge_pages, 0)
        free_mib = int(fabric.guest.read("/proc/meminfo").split("MemFree:")[1].split()[0]) >> 10
        # Bringing the hosts up takes the rest.
        job = (Event(0, 0, huge_pages, (free_mib - 200) // 2), Event(0, 0, watermarks, 2000),
               Event(1490 * MS, 0, "sample", "/proc/meminfo"))
        runs.append(own_bed.play(replace(scene, events=job), driver))
    assert min(measure("MiB free", runs, lambda run: run.samples[0]["MemFree"] >> 10)) > 100
    assert measure("KiB available", runs, lambda run: run.samples[0]["MemAvailable"]) == (0, 0)
    assert lost(runs) == (0, 0)


def send_much_at_once(sender, receiver):
    # The default qdisc would drop packets for having waited.
    sender.run("tc qdisc replace dev ib0 root pfifo limit 10000")
    if sender.driver == "ours":
        sender.set_offload_sizes(gso=8 * 65535, gro=65536)
    # Else TCP sizes its packets by its rate, which is low here.
    sender.sysctl("net.ipv4.tcp_min_tso_segs", 255)
    sender.sysctl("net.ipv4.tcp_wmem", "4096 4000000 8000000")
    receiver.sysctl("net.ipv4.tcp_rmem", "4096 4000000 8000000")


STREAM = Flow("tcp", 0, (1,), MIB, 1)
# The receiver has no buffers for a while, so that all that the sockets may send has to wait.
DRY = Event(0, 1, "pause_ms", 150)
CUT_OR_COPIED = {
    "big_tcp": warm([node(0), node(100, "ours")], [STREAM] * 32, DRY),
    # Without a connection, these datagrams can only cross as fragments.
    "fragments": Scene((node(100), node(100)),
                       (udp(0, 1, 60000, 200, connected=True, sndbuf=8 * MIB, start_us=MS),),
                       (Event(0, 0, "reject_req", "all"),)),
    "sendfile": warm([node(0, adapter=(("max_sge", 4),)), node(100, "ours")],
                     [replace(STREAM, sendfile=True)] * 32, DRY),
}


@second_tier
@pytest.mark.parametrize("kind", CUT_OR_COPIED)
def test_pieces_and_copies_of_a_connected_sockets_packets_are_not_dropped(own_bed, kind):
    """More than 8 MiB of them wait for a slow peer."""
    runs = both(own_bed, CUT_OR_COPIED[kind], send_much_at_once)
    dropped, _ = measure("tx_dropped", runs, lambda run: run.stats[0]["tx_dropped"])
    assert (dropped, lost(runs)[0]) == (0, 0)


@second_tier
def test_adapters_that_declare_no_ack_delay_lose_nothing_while_the_fabric_holds_packets(bed):
    runs = both(bed, warm([node(adapter=(("ack_delay", 0),))] * 2,
                          [udp(0, 1, 1400, 100, gap_us=5 * MS)],
                          Event(50 * MS, 1, "hold_ms", 300)))
    assert lost(runs) == (0, 0)
    assert measure("new connections", runs, lambda run: run.counters[0]["cm_req"]) == (0, 0)
    assert min(first(runs, "worst_us")) > 270 * MS


@second_tier
@pytest.mark.parametrize("connected", [True, False], ids=["connected", "unconnected"])
def test_blocking_socket_loses_nothing_to_a_very_slow_peer(bed, connected):
    runs = both(bed, warm([node(), node(5)], [udp(0, 1, 16000, 800, connected=connected)]))
    assert lost(runs)[0] == 0


# Host 2's timing, and what happens to it.
TROUBLES = {
    "stalled": (node(), [Event(10 * MS, 2, "no_ack", 1)]),
    "absent": (node(), []),
    "distant": (node(200, latency_us=5 * MS), []),
    "slow": (node(10), []),
}


def beside(bed, trouble, flows):
    """Host 0 has a fast link, host 1 is healthy, and host 2 is in trouble."""
    troubled, events = TROUBLES[trouble]
    scene = warm([node(0), node(), troubled], flows, *events)
    if trouble != "absent":
        return both(bed, scene)

    def know_a_port_that_is_not_there(sender, _, absent):
        address = absent.get("address")[:-5] + "77:77"
        sender.run(f"ip neigh replace {absent.ipv4} lladdr {address} dev ib0")

    return both(bed, replace(scene, warm_up=scene.warm_up[:1]), know_a_port_that_is_not_there)


@second_tier
@pytest.mark.parametrize("trouble", TROUBLES)
def test_peer_in_trouble_costs_a_flow_to_another_peer_nothing(bed, trouble):
    healthy = tcp(0, 1, 24, start_us=30 * MS)
    others = [tcp(0, 2, 100, background=True)] * 4 + [
        udp(0, 2, 60000, FOR_EVER, gap_us=2 * MS, connected=connected, background=True)
        for connected in (True, False)]
    alone = bed.play(warm([node(0), node()], [healthy]), "ours").figures[0]
    print(f"alone: {alone.elapsed_us} us")
    runs = beside(bed, trouble, [healthy, *others])
    elapsed, silence = first(runs, "elapsed_us")[0], first(runs, "longest_silence_us")[0]
    assert lost(runs, slice(1))[0] == 0
    assert elapsed <= SAME * alone.elapsed_us
    assert silence <= alone.longest_silence_us + JIFFY_US


@second_tier
@pytest.mark.parametrize("trouble", ["stalled", "absent"])
def test_socket_shared_with_a_peer_in_trouble_stops_once_for_about_100_ms(bed, trouble):
    """It sends for long enough to see the connection fail, and be tried again."""
    runs = beside(bed, trouble, [Flow("udp", 0, (1, 2), 1400, 2000, gap_us=4 * MS)])
    longest, second = first(runs, "longest_silence_us")[0], first(runs, "second_silence_us")[0]
    assert lost(runs, slice(1))[0] == 0
    assert longest <= 100 * MS + 5 * JIFFY_US and second <= 4 * MS + 2 * JIFFY_US


@second_tier
@pytest.mark.parametrize("flow", [udp(0, 1, 60000, FOR_EVER), tcp(0, 1, 1000)], ids=["udp", "tcp"])
def test_distant_peer_gets_the_links_full_rate(bed, flow):
    """The round trip takes 10 ms. TCP has 300 ms to open its window."""
    runs = both(bed, warm([node(latency_us=2500)] * 2, [replace(flow, background=True)],
                          Event(300 * MS, 1, "sample"), Event(400 * MS, 1, "sample")))
    ours, _ = measure("Mbit/s", runs, lambda run: 8 * (
        run.samples[1]["rc_rx_bytes"] - run.samples[0]["rc_rx_bytes"]) // (100 * MS))
    assert ours >= 950


@second_tier
@pytest.mark.parametrize("gap_us", [0, 50], ids=["flood", "paced"])
def test_flow_to_a_cold_peer_stays_in_order_as_it_moves_to_a_connection(bed, gap_us):
    runs = both(bed, Scene((node(500, latency_us=250, verbs_delay_us=MS),) * 2,
                           (udp(0, 1, 1400, 3000, gap_us=gap_us),)))
    assert (reordered(runs)[0], lost(runs)[0]) == (0, 0)
    assert runs[0].counters[1]["rc_rx_bytes"] > MIB


@second_tier
@pytest.mark.parametrize("gap_us", [70, 110, 170])
def test_flow_stays_in_order_as_it_moves_to_an_in_tree_peer_that_polls_late(bed, gap_us):
    run = bed.play(Scene((node(verbs_delay_us=MS), node(driver="intree", irq_delay_us=2 * MS)),
                         (udp(0, 1, 1400, 600, gap_us=gap_us),)), "ours")
    assert run.stats[0]["ud_tx_packets"] > 10 and run.stats[0]["rc_tx_packets"] > 10
    assert (run.figures[0].reordered, run.figures[0].lost) == (0, 0)


@second_tier
@pytest.mark.parametrize("version, permanent", [(4, True), (6, False), (6, True)])
def test_that_order_holds_for_any_kind_of_neighbour(own_bed, version, permanent):
    for gap_us in range(70, 180, 15):
        a, b = own_bed.fabric.hosts("ours", "intree", mode="connected")
        address = b.address(version)
        if permanent:
            a.run(f"ip neigh replace {address} lladdr {b.get('address')} dev ib0 nud permanent")
        else:
            a.ping(address)
        a.adapter.set_timing(node(verbs_delay_us=MS).timing)
        b.adapter.set_timing(node(irq_delay_us=2 * MS).timing)
        stats = a.stats()
        # The counted clock races between the start of the receiver and that of the sender.
        received = traffic.udp(a, b, address, count=600, size=1400, gap_us=gap_us, timeout=10 ** 6)
        assert stats.delta()["ud_tx_packets"] > 10 and stats.delta()["rc_tx_packets"] > 10
        assert not received.reordered


@second_tier
@pytest.mark.parametrize("action, there, back", [("mode", "datagram", "connected"),
                                                 ("queues", 2, 8)], ids=["mode", "queues"])
def test_flows_stay_in_order_across_a_change_of_settings(bed, action, there, back):
    runs = both(bed, warm([node(300, queues=4, latency_us=250, verbs_delay_us=300)] * 2,
                          [udp(0, 1, 1400, 1200, connected=bool(n % 2)) for n in range(4)],
                          Event(40 * MS, 0, action, there), Event(100 * MS, 0, action, back)))
    missing, disorder = lost(runs)[0], reordered(runs)[0]
    # The kernel itself empties the qdisc of a queue that is removed.
    assert disorder == 0 and missing < 480


@second_tier
def test_request_beside_48_streams_is_7_times_quicker_than_with_the_in_tree_driver(bed):
    # Each has a socket of its own, because a flow can share its hash bucket with a stream.
    requests = [Flow("requests", 0, (1,), 1, 1, start_us=(300 + 30 * n) * MS, gap_us=80 * MS)
                for n in range(7)]
    scene = warm([node()] * 2, requests + [tcp(0, 1, 100, background=True)] * 48,
                 Event(400 * MS, 1, "sample"), Event(500 * MS, 1, "sample"))
    runs = both(bed, scene)
    ours, intree = measure("round trip in us", runs,
                           lambda run: median(each.median_us for each in run.figures[:7]))
    rate, _ = measure("Mbit/s", runs, lambda run: 8 * (
        run.samples[1]["rc_rx_bytes"] - run.samples[0]["rc_rx_bytes"]) // (100 * MS))
    assert lost(runs, slice(7)) == (0, 0)
    assert 7 * ours <= intree and rate >= 950


def with_qdisc(bed, module, *commands):
    bed.fabric.guest.modprobe(module)
    return lambda sender, _: sender.run("tc -batch -", stdin="\n".join(commands) + "\n")


@second_tier
@pytest.mark.parametrize("qdisc", ["fq_codel", "pfifo_fast"])
def test_urgent_packets_overtake_bulk_and_are_not_dropped_for_it(own_bed, qdisc):
    """They need a third of the link, which is more than an even share. The rest is overload."""
    urgent = udp(0, 1, 8000, 300, gap_us=MS, start_us=100 * MS, priority=6)
    bulk = udp(0, 1, 16000, FOR_EVER, gap_us=2 * MS, sndbuf=4 * MIB, background=True)
    runs = both(own_bed, warm([node(200)] * 2, [urgent] + [bulk] * 16),
                with_qdisc(own_bed, f"sch_{qdisc}", f"qdisc replace dev ib0 root {qdisc}"))
    worst, _ = first(runs, "worst_us")
    assert lost(runs, slice(1))[0] == 0
    assert worst < 20 * MS


SHAPERS = {
    "tbf": ["qdisc replace dev ib0 root tbf rate 200mbit burst 256k limit 8m"],
    "htb": ["qdisc replace dev ib0 root handle 1: htb default 1",
            "class add dev ib0 parent 1: classid 1:1 htb rate 200mbit burst 256k cburst 256k "
            "quantum 65536"],
}


@second_tier
@pytest.mark.parametrize("qdisc", SHAPERS)
def test_shaping_qdisc_sets_the_rate(own_bed, qdisc):
    scene = warm([node()] * 2, [tcp(0, 1, 5), udp(0, 1, 16000, 300)])
    runs = both(own_bed, scene, with_qdisc(own_bed, f"sch_{qdisc}", *SHAPERS[qdisc]))
    assert all(180 <= rate <= 210 for rate in mbits(runs, scene))
    assert lost(runs) == (0, 0)


@second_tier
def test_forwarded_overload_is_bounded_and_spares_a_thin_flow(bed):
    """Host 1 forwards 120 MB within half a second, to a link that takes 6 MB in that time."""
    thin = udp(0, 2, 200, 100, gap_us=5 * MS, via=1)
    fat = udp(0, 2, 60000, 2000, gap_us=250, via=1)
    samples = [Event(n * 50 * MS, 1, "sample", "/proc/meminfo") for n in range(11)]
    runs = both(bed, warm([node(0, "intree"), node(0), node(100, "intree")], [thin, fat], *samples))
    held, _ = measure("MiB held", runs, lambda run: (
        run.samples[0]["MemFree"] - min(sample["MemFree"] for sample in run.samples)) >> 10)
    first(runs, "worst_us")
    assert lost(runs, slice(1))[0] == 0
    # fq_codel may hold 32 MiB, and the in-tree driver's ring 8 more.
    assert held <= 48
    assert runs[0].figures[1].received > 80


@second_tier
@pytest.mark.parametrize("sender, mode, size, senders, pause_ms", [
    ("intree", "connected", 1400, 1, 200), ("intree", "connected", 60000, 3, 200),
    ("intree", "datagram", 1400, 3, 200), (TESTED, "connected", 60000, 3, 200),
    (TESTED, "connected", 1400, 1, 2000), (TESTED, "datagram", 1400, 1, 200)])
def test_idle_receiver_survives_the_burst_and_pause_that_an_in_tree_one_does(
        bed, sender, mode, size, senders, pause_ms):
    """The in-tree driver's rings have 256 buffers, and 240 packets arrive during the pause."""
    flows = [udp(1 + n, 0, size, 240 // senders, start_us=MS) for n in range(senders)]
    runs = both(bed, warm([node(2000, mode=mode, queues=8)] + [node(2000, sender, mode)] * senders,
                          flows, Event(0, 0, "pause_ms", pause_ms)))
    assert lost(runs) == (0, 0)
    assert first(runs, "worst_us")[1] > 0.9 * pause_ms * MS


@second_tier
@pytest.mark.parametrize("peer", [TESTED, "intree"])
def test_ping_pong_grows_no_ring(bed, peer):
    runs = both(bed, warm([node(0), node(0, peer)], [Flow("requests", 0, (1,), 1, 2000)]))
    grown, _ = measure("more buffers", runs,
                       lambda run: max(host["posted_receives"] for host in run.counters))
    assert lost(runs) == (0, 0)
    # A ring may be refilled in batches, and so have been a few short at the start.
    assert grown <= 8


@second_tier
@pytest.mark.parametrize("size", [4096, 65536])
@pytest.mark.parametrize("seconds", [2, 10])
def test_request_after_a_pause_is_no_slower_than_with_the_in_tree_driver(bed, seconds, size):
    """The links take no time, which would hide the hosts' own.

    From run to run, either driver's median moves by up to a sixth. So the best of three counts.
    """
    scene = warm([Node()] * 2, [Flow("requests", 0, (1,), size, 7, gap_us=seconds * SECOND)])
    trials = [both(bed, scene) for _ in range(3)]
    ours, intree = map(min, zip(*(first(runs, "median_us") for runs in trials)))
    assert all(lost(runs) == (0, 0) for runs in trials)
    assert ours <= 1.1 * intree


@second_tier
@pytest.mark.parametrize("peers", ["ours", "intree"])
def test_peers_of_one_kind_leave_at_most_256_buffers_posted_after_a_burst(bed, peers):
    """The first sample is from before any connection, and the others from after the burst."""
    flows = [tcp(source, 0, 1, start_us=10 * MS) for source in (1, 2, 3)] * 8
    events = [Event(at_us, 0, "sample") for at_us in (0, 2 * SECOND, 10 * SECOND)]
    runs = both(bed, Scene((node(0, queues=8, irq_delay_us=500),) + (node(0, peers, queues=8),) * 3,
                           tuple(flows), (*events, Event(20 * MS, 0, "pause_ms", 10))))
    kept, _ = measure("buffers", runs, lambda run: max(
        sample["posted_receives"] - run.samples[0]["posted_receives"] for sample in run.samples))
    assert lost(runs)[0] == 0 and runs[0].samples[-1]["live_qp_rc"] >= 3
    assert kept <= 256
