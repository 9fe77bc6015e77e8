# SPDX-License-Identifier: GPL-2.0
"""Classes and several paths on links that take time, against the in-tree driver.

The clock counts instructions. The figures are printed, and Documentation/paths.md quotes them.
"""

from dataclasses import replace

import pytest

from marks import second_tier, without_connectx
from scenes import FOR_EVER, MS, SAME, SECOND, both, first, mbits, node, tcp, udp, warm
from tests.bed.differential.scene import TESTED, URGENT, Event, Flow

# Eight ACK timeouts of 268 ms.
RETRY_TIME_US = 8 * 268_435

pytestmark = [second_tier, without_connectx]


def beside_bulk(priority, receiver, mode):
    # At 1000 Mbit/s of datagrams, the request would wait for the guest's one CPU instead.
    rate = 500 if mode == "datagram" else 1000
    nodes = [replace(node(rate, driver, mode, queues=3), classes=True)
             for driver in (TESTED, receiver)]
    requests = Flow("requests", 0, (1,), 64, 30, start_us=60 * MS, gap_us=3 * MS, priority=priority)
    scene = warm(nodes, [requests, *[tcp(0, 1, FOR_EVER, background=True)] * 4], idle_us=200 * MS)
    greeting = tuple(replace(flow, priority=priority) for flow in scene.warm_up)
    return replace(scene, qos=True, warm_up=scene.warm_up + greeting)


@pytest.mark.parametrize("receiver, mode", [(TESTED, "connected"), (TESTED, "datagram"),
                                            ("intree", "connected")])
def test_request_in_a_high_class_passes_bulk_that_fills_the_link(bed, receiver, mode):
    same, _ = first(both(bed, beside_bulk(0, receiver, mode)), "median_us")
    high = bed.play(beside_bulk(URGENT, receiver, mode), "ours").figures[0].median_us
    print(f"in the high class: {high}")
    assert 3 * high < same


def test_flow_stays_in_order_when_its_class_gets_a_path(bed):
    nodes = (replace(node(200, mode="datagram", latency_us=250), classes=True),) * 2
    scene = warm(nodes, [udp(0, 1, 1400, 400, priority=URGENT)], idle_us=SECOND)
    figures, = bed.play(scene, "ours").figures
    assert (figures.lost, figures.reordered) == (0, 0)


def test_streams_use_four_slow_paths_at_once(bed):
    quarters = replace(node(), routes=tuple((offset, 250) for offset in range(4)))
    scene = replace(warm([quarters] * 2, [tcp(0, 1, 2)] * 16, idle_us=200 * MS), lmc=2)
    runs = both(bed, scene)
    ours, intree = mbits(runs, scene)
    # Flows whose hashes collide share a queue, so now and then one path has more than its part.
    assert all(runs[0].counters[1][f"lid_{offset}_rx_bytes"] for offset in range(4))
    assert ours > 2 * intree and not any(each.reordered for each in runs[0].figures)


def test_silent_path_does_not_put_off_the_first_connection_of_a_class(bed):
    """By 16 s, two REQs on the dead path have gone unanswered, and the next waits for 8 s."""
    urgent = udp(0, 1, 1000, 50, gap_us=10 * MS, start_us=16 * SECOND, priority=URGENT)
    nodes = [replace(node(), classes=True), replace(node(), routes=((2, "cut"),))]
    scene = warm(nodes, [urgent, *[udp(0, 1, 200, 170, gap_us=100 * MS)] * 8], idle_us=SECOND)
    run = bed.play(replace(scene, lmc=2, qos=True), "ours")
    assert run.stats[0]["cm_failures"] == 2 and run.counters[1]["sl_1_rx_bytes"] > 40 * 1000


@pytest.mark.parametrize("dead", [0, 2])
def test_flows_of_a_dead_path_move_within_the_retry_time_and_no_other_waits(bed, dead):
    scene = replace(warm([node(), node()], [udp(0, 1, 200, 260, gap_us=10 * MS)] * 8,
                         Event(100 * MS, 1, "route", f"{dead} cut"), idle_us=SECOND), lmc=2)
    figures = bed.play(scene, "ours").figures
    silences = sorted(each.longest_silence_us for each in figures)
    print(f"the longest silence of each flow: {silences}")
    assert SECOND < silences[-1] < SAME * RETRY_TIME_US and silences[3] < 50 * MS
    assert not any(each.reordered for each in figures)
