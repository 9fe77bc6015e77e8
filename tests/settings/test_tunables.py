# SPDX-License-Identifier: GPL-2.0
"""The module parameters that tune connections: their ranges, and their effect."""

import errno

import pytest

from recovery import Flow, build, disconnect, qpns, qps, wait_count, wait_gone, wait_qps
from tests.bed.vm import traffic

RANGES = {
    "ack_timeout": (8, 20), "retry_count": (0, 7), "rnr_retry_count": (0, 7), "rnr_timer": (0, 31),
    "idle_timeout": (1, 86400), "max_connections": (1, 262144), "max_half_open": (1, 65536),
    "max_peers": (2, 262144), "max_groups": (8, 65536)}
TCP_MIN_RTO = 0.2
OPENSM_PACKET_LIFE = 4.096e-6 * 2 ** 18


@pytest.fixture
def pair(shared):
    a, b = shared(build, "ours", "ours:datagram")
    yield a, b
    b.adapter.fault("clear_faults")
    disconnect(a, b)


@pytest.fixture
def tune(pair, fabric):
    """Like fabric.set_parameter(), but undone after this test even though the hosts stay."""
    defaults = {}

    def set_parameters(**values):
        for name, value in values.items():
            path = parameter(fabric, name)
            defaults.setdefault(path, fabric.guest.read(path))
            fabric.guest.write(path, value)

    yield set_parameters
    for path, value in defaults.items():
        fabric.guest.write(path, value)


def parameter(fabric, name):
    return f"/sys/module/{fabric.module}/parameters/{name}"


def test_values_outside_the_range_are_refused_and_change_nothing(pair, fabric, tune):
    for name, (low, high) in RANGES.items():
        for value in low, high:
            tune(**{name: f"{value}\n"})
            assert fabric.guest.read(parameter(fabric, name)) == str(value)
        mark = fabric.guest.mark()
        for value, error in ((low - 1, errno.ERANGE), (high + 1, errno.ERANGE),
                             ("many", errno.EINVAL), (1 << 32, errno.EINVAL)):
            with pytest.raises(OSError) as refusal:
                tune(**{name: value})
            assert refusal.value.errno == error
        assert fabric.guest.read(parameter(fabric, name)) == str(high)
        lines = pair[0].guest.log(mark, name)
        assert len(lines) == 4 and all(f"{low} to {high}" in line for line in lines)


def test_default_limits_fit_a_cluster_of_10000(pair, fabric):
    def default(name):
        return int(fabric.guest.read(parameter(fabric, name)))

    assert min(map(default, ("max_peers", "max_groups", "max_half_open"))) > 10000
    # One for each of a peer's four queues.
    assert default("max_connections") > 4 * 10000


def test_values_reach_the_qps_at_both_ends(pair, tune):
    tune(ack_timeout=15, retry_count=3, rnr_retry_count=5, rnr_timer=9)
    Flow(*pair).wait("rc").finish()
    expected = {"timeout": "15", "retry_cnt": "3", "rnr_retry": "5", "min_rnr_timer": "9"}
    for host in pair:
        qp, = qps(host)
        assert {name: qp[name] for name in expected} == expected


@pytest.mark.parametrize("name, switch, value, counter, times", [
    ("retry_count", "no_ack", 1, "retransmits", 2),
    ("rnr_retry_count", "rnr", "all", "rnr_naks_received", 3)])
def test_retries_end_at_their_count(pair, tune, name, switch, value, counter, times):
    a, b = pair
    tune(**{name: 2})
    Flow(a, b).wait("rc").finish(lossless=True)
    before, old = a.counters(), qpns(a)
    b.adapter.fault(switch, value)
    traffic.Endpoint(a, "udp-send", b.ipv4, count=1).wait()
    wait_gone(a, old)
    assert before.delta()[counter] == times


@pytest.mark.parametrize("timeout", [0, 13])
def test_lost_packet_is_repaired_and_the_default_outlasts_the_fabric(pair, tune, timeout):
    a, b = pair
    tune(ack_timeout=timeout)
    Flow(a, b).wait("rc").finish(lossless=True)
    before, (qp,) = a.counters(), qps(a)
    a.adapter.fault("drop_rc")
    # The last message, of a protocol that never retransmits: only the ACK timer can bring it.
    traffic.udp(a, b, b.ipv4)
    assert before.delta()["faults_fired"] == before.delta()["retransmits"] == 1
    assert qpns(a) == {qp["qpn"]}
    seconds = 4.096e-6 * 2 ** int(qp["timeout"])
    if timeout:
        # The specification lets an adapter take up to four times the timeout.
        assert 4 * seconds < TCP_MIN_RTO
    else:
        assert (int(qp["retry_cnt"]) + 1) * seconds >= 2 * OPENSM_PACKET_LIFE > 4 * seconds


def test_idle_timeout_closes_only_what_is_idle(fabric):
    a, idle, busy = build(fabric, "ours", "ours:datagram", "ours:datagram")
    fabric.set_parameter("idle_timeout", 3)
    flow = Flow(a, busy).wait("rc")
    kept, before = qpns(busy), [a.stats(), idle.stats()]
    Flow(a, idle).wait("rc").finish(lossless=True)
    wait_qps(idle, 0)
    wait_qps(a, 1)
    assert qpns(busy) == kept
    assert sum(stats.delta()["cm_idle_closes"] for stats in before) in (1, 2)
    flow.finish(lossless=True)

    before = a.counters()
    Flow(a, idle).wait("rc").finish(lossless=True)
    wait_count(before, "cm_req")
