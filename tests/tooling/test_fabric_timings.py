# SPDX-License-Identifier: GPL-2.0
"""The simulator's timings, as the in-tree driver sees them on a clock that counts instructions."""

import subprocess
from dataclasses import asdict
from statistics import median

import pytest
from pytest import approx

from marks import second_tier, with_rdmavt, without_providers, without_rdmavt
from tests.bed.parity import bed
from tests.bed.vm import PROFILES, Timing
from tests.bed.vm.cache import CHECKOUT

pytestmark = without_providers
# The hosts' own share of a round trip is about 60 microseconds.
TRIP_NOISE_US = 80
TOOLS = r"""
    listen() { spawn $1 traffic udp-recv timeout=3 "${@:2}"; sleep 0.05; }
    send() { on $1 traffic udp-send "${@:3}" 192.0.2.$2 >/dev/null; }
    ask() { on $1 traffic udp-ask count=$3 ${4-} 192.0.2.$2 | grep -v '{'; }
    answer() { spawn $1 traffic udp-answer; sleep 0.05; }
    micros() { echo ${EPOCHREALTIME/./}; }
    finish() { for job in $(jobs -p); do wait $job || :; done; }
    reach 1 192.0.2.2; warm 1 192.0.2.2; warm 2 192.0.2.1
"""
PATHS = [pytest.param("connected", "mlx", id="rc"),
         pytest.param("datagram", "mlx", id="ud", marks=second_tier),
         pytest.param("datagram", "mlx5", id="mlx5", marks=[second_tier, without_rdmavt]),
         pytest.param("datagram", "hfi1", id="hfi1", marks=[second_tier, without_rdmavt])]


class Link(bed.Bed):
    """Hosts with timings, and scripts in which hosts 1 and 2 already know each other."""

    def between(self, *timings, mode="connected", flavour="mlx", driver="intree"):
        options = {"oversize": "drop", "unrung": "ring"} if flavour == "hfi1" else {}
        self._hosts = self.fabric.hosts(*[driver] * len(timings), mode=mode, flavour=flavour,
                                        adapter=options, timing=Timing())
        for host, timing in zip(self._hosts, timings):
            # The interrupt for a router solicitation would also serve a packet that is being timed.
            host.sysctl("net.ipv6.conf.all.disable_ipv6", 1)
            host.adapter.set_timing(timing)
        return self._hosts

    def run(self, script):
        return super().run(TOOLS + script)

    def trips(self, count=5, gap_us=0):
        """The first of them follows a quiet time."""
        return self.run(f"answer 2; ask 1 2 {count} gap_us={gap_us}")

    def mbits(self, size, count, to=2):
        """What host 2 receives from host 1. No datagram may be lost or out of order."""
        # If a queue stood for more than 0.1 s, fq_codel would drop from it.
        self._hosts[0].run("tc qdisc replace dev ib0 root pfifo limit 1000")
        # Other work of the guest's kernel can come between a counter's reading and the clock's.
        return median(self._mbits_once(size, count, to) for _ in range(3))

    def _mbits_once(self, size, count, to):
        first, start, last, end, packets, reordered = self.run(f"""
            sample() {{ echo $(($(counter 2 rc_rx_bytes) + $(counter 2 ud_rx_bytes))); micros; }}
            listen 2 count={count}; send 1 {to} count={count} size={size}
            sleep 0.01; sample; sleep 0.05; sample
            finish; tally 2 packets; tally 2 reordered""")
        assert (packets, reordered) == (count, 0)
        return 8 * (last - first) / (end - start)


@pytest.fixture
def link(counted_fabric):
    yield Link(counted_fabric, "intree")
    counted_fabric.reset()


@with_rdmavt
@pytest.mark.parametrize("mode, flavour", PATHS)
def test_the_slower_port_sets_the_rate_and_loses_nothing(link, mode, flavour):
    _, b = link.between(Timing(rate=40), Timing(), mode=mode, flavour=flavour)
    assert link.mbits(2000, 250) == approx(40, rel=0.03)
    b.adapter.set_timing(Timing(rate=25))
    assert link.mbits(2000, 150) == approx(25, rel=0.03)


@second_tier
def test_senders_share_a_full_port_equally(link):
    link.between(Timing(), Timing(rate=100), Timing())
    large, small = link.run("""
        warm 3 192.0.2.2
        send 1 2 count=120 size=60000 & send 3 2 count=370 size=4000 &
        sleep 0.2; fault 2 hold_ms 1000; counter 1 rc_tx_bytes; counter 3 rc_tx_bytes""")
    assert large == approx(small, rel=0.2) and large + small == approx(2.6e6, rel=0.25)


@second_tier
def test_a_request_waits_one_turn_behind_another_qps_large_messages(link):
    link.between(Timing(rate=100), Timing(), Timing())
    trips = link.run("""
        warm 1 192.0.2.3; answer 2; send 1 3 count=40 size=60000; ask 1 2 20""")
    # At this rate 8 KiB take 655 microseconds, and a whole message 4,800.
    assert 400 < max(trips) < 900


@second_tier
@pytest.mark.parametrize("mode, low, high", [("connected", 0, 200), ("datagram", 20_000, 70_000)])
def test_a_slow_port_holds_up_only_the_qps_that_send_to_it(link, mode, low, high):
    link.between(Timing(rate=1000), Timing(), Timing(rate=10), mode=mode)
    trip, = link.run("warm 1 192.0.2.3; answer 2; send 1 3 count=40 size=2000; ask 1 2 1")
    assert low < trip < high


@second_tier
def test_the_slowest_member_sets_a_groups_rate(link):
    link.between(Timing(), Timing(), Timing(rate=40, latency_us=100), mode="datagram")
    assert link.mbits(2000, 250, to=255) == approx(40, rel=0.03)


@pytest.mark.parametrize("mode, flavour", PATHS)
@without_rdmavt
def test_a_message_takes_both_ports_latencies(link, mode, flavour):
    link.between(Timing(latency_us=300), Timing(latency_us=700), mode=mode, flavour=flavour)
    assert min(link.trips()) == approx(2000 + TRIP_NOISE_US, abs=TRIP_NOISE_US)


@second_tier
@without_rdmavt
def test_a_distant_connection_reaches_the_links_rate(link):
    link.between(*[Timing(rate=500, latency_us=5000)] * 2)
    assert link.mbits(60000, 200) == approx(500, rel=0.03)


@second_tier
@without_rdmavt
@pytest.mark.parametrize("mode, pending", [("connected", [10, 10, 0]), ("datagram", [0, 0, 0])])
def test_only_an_rc_send_waits_for_the_round_trip_and_the_ack_delay(link, mode, pending):
    link.between(Timing(), Timing(), mode=mode)
    assert pending == link.run("""
        listen 2; fault 2 latency_us 20000; fault 2 ack_delay_us 60000
        send 1 2 count=10
        for pause in 0.01 0.06 0.04; do sleep $pause; counter 1 pending_sends; done""")


@second_tier
@without_rdmavt
def test_an_rnr_nak_takes_a_round_trip_and_what_followed_is_ignored(link):
    link.between(Timing(), Timing())
    early, late, naks, ignored = link.run("""
        listen 2; fault 2 latency_us 20000; fault 2 rnr 1; send 1 2 count=10
        sleep 0.025; counter 1 rnr_naks_received; sleep 0.02; counter 1 rnr_naks_received
        counter 2 rnr_naks_sent; counter 2 drop_sequence""")
    assert (early, late, naks, ignored) == (0, 1, 1, 9)


@second_tier
@without_rdmavt
@pytest.mark.parametrize("switch", ["rnr", "drop_rc"])
def test_a_sender_goes_back_to_the_message_that_was_refused_or_lost(link, switch):
    """The in-tree driver's connections never retry, so this takes our driver's."""
    link.between(Timing(latency_us=1000), Timing(), driver="ours")
    packets, reordered, duplicates, ignored, again, errors = link.run(f"""
        listen 2 count=4; fault {2 if switch == "rnr" else 1} {switch} 1
        send 1 2 count=4 size=6000; finish; tally 2 packets; tally 2 reordered; tally 2 duplicates
        counter 2 drop_sequence; counter 1 retransmits; counter 1 send_errors""")
    assert (packets, reordered, duplicates, errors) == (4, 0, 0, 0)
    assert ignored > 0 and again == ignored + 1


@second_tier
@without_rdmavt
@pytest.mark.parametrize("switch", ["hold_ms", "ack_delay_us"])
def test_an_ack_that_comes_after_the_timeout_uses_up_retries(link, switch):
    a, _ = link.between(Timing(latency_us=1), Timing())
    link.run("")
    qp, = [qp for qp in a.adapter.table("qps") if qp["type"] == "rc" and qp["passive"] == "0"]
    patience_ms = 0.004096 * 2 ** int(qp["timeout"]) * (int(qp["retry_cnt"]) + 1)
    per_ms = 1 if switch == "hold_ms" else 1000
    assert [0, 1] == link.run(f"""
        for value in {int(patience_ms * 0.8 * per_ms)} {int(patience_ms * 1.2 * per_ms)}; do
            fault 2 {switch} $value; send 1 2 count=1; sleep {patience_ms * 1.5 / 1000}
            counter 1 send_errors
        done""")


@second_tier
def test_the_sa_and_the_cm_are_as_far_away_as_the_data(link):
    link.between(Timing(), Timing(), Timing(latency_us=10_000))
    milliseconds, = link.run("""
        start=$(now); on 1 ping -qc1 192.0.2.3 >/dev/null; echo $(($(now) - start))""")
    # ARP, the ping, the far host's path query and two handshakes each take a round trip or so.
    assert 95 < milliseconds < 160


@second_tier
@without_rdmavt
@pytest.mark.parametrize("mode, flavour", PATHS)
def test_every_interrupt_is_late_or_only_the_one_that_wakes_the_host(link, mode, flavour):
    _, b = link.between(Timing(), Timing(irq_delay_us=400), mode=mode, flavour=flavour)
    # The gap lets the interrupt for the answer's completion pass, which would serve a request too.
    assert median(link.trips(gap_us=500)) == approx(400 + TRIP_NOISE_US, abs=TRIP_NOISE_US)
    b.adapter.set_timing(Timing(wake_delay_us=3000))
    first, *later = link.trips()
    assert first == approx(3000 + TRIP_NOISE_US, abs=TRIP_NOISE_US) and max(later) < 200


@second_tier
@without_rdmavt
@pytest.mark.parametrize("mode, flavour", PATHS)
def test_a_paused_hosts_adapter_goes_on_receiving(link, mode, flavour):
    link.between(Timing(), Timing(), mode=mode, flavour=flavour)
    name = "rc_rx_udp" if mode == "connected" else "ud_rx_udp"
    before, during, trip, second_trip = link.run(f"""
        answer 2; counter 2 {name}; fault 2 pause_ms 100; send 1 2 port=9 count=30
        counter 2 {name}; ask 1 2 2""")
    assert during - before == 30 and 80_000 < trip < 100_000 and second_trip < 1000


@second_tier
@with_rdmavt
@pytest.mark.parametrize("mode, flavour", PATHS)
def test_held_packets_arrive_afterwards_and_in_order(link, mode, flavour):
    link.between(Timing(rate=1000), Timing(), mode=mode, flavour=flavour)
    name = "rc_rx_udp" if mode == "connected" else "ud_rx_udp"
    before, during, packets, reordered = link.run(f"""
        listen 2 count=200; counter 2 {name}; fault 2 hold_ms 50; send 1 2 count=200 size=2000
        sleep 0.02; counter 2 {name}; finish; tally 2 packets; tally 2 reordered""")
    assert (during, packets, reordered) == (before, 200, 0)


@second_tier
@with_rdmavt
def test_making_a_connection_waits_for_the_firmware(link):
    link.between(Timing(), Timing(), Timing(verbs_delay_us=20_000))
    milliseconds, = link.run("""
        start=$(now); on 1 ping -qc1 192.0.2.3 >/dev/null; echo $(($(now) - start))""")
    # The far host makes two QPs, and changes each three times.
    assert milliseconds == approx(8 * 20, abs=30)


@second_tier
@without_rdmavt
@pytest.mark.parametrize("mode, flavour", PATHS)
def test_hosts_can_fail_and_vanish_with_messages_on_their_way(link, mode, flavour):
    a, b, _ = link.between(*[Timing(rate=20, latency_us=5000, irq_delay_us=1000)] * 3, mode=mode,
                           flavour=flavour)
    link.run(f"""
        warm 1 192.0.2.3; warm 3 192.0.2.2
        flood() {{ send $1 $2 count=100 size=2000; }}
        flood 1 2; fault 1 qp_error connected; flood 1 3; on 1 ip link set ib0 down
        flood 3 2; fault 2 hold_ms 60000; fault 2 link down; on 2 ip link set ib0 down
        # The in-tree driver leaks its QPs if the adapter goes while they are closing.
        while (($(counter 2 live_qp_rc))); do sleep 0.05; done
        echo {b.adapter.number} >{b.adapter.debugfs}/../remove
        on 1 ip link set ib0 up; reach 3 192.0.2.1; on 3 ping -qc1 192.0.2.1 >/dev/null""")
    b.adapter.plugged = False


def test_timings_outlast_clear_faults_and_a_replug_but_a_hold_does_not(link):
    a, b = link.between("rack", "100km")
    trip, = link.run("answer 2; fault 2 hold_ms 5000; fault 2 clear_faults 1; ask 1 2 1")
    assert trip < 1000
    adapter = link.fabric.plug()
    adapter.set_timing("congested")
    adapter.unplug()
    adapter.plug()
    for each, name in (adapter, "congested"), (b.adapter, "100km"):
        values = asdict(PROFILES[name])
        assert all(each.guest.read(f"{each.debugfs}/{file}") == str(values[file])
                   for file in each.offers(*values))
    with pytest.raises(OSError):
        a.adapter.fault("latency_us", "soon")


@second_tier
@pytest.mark.parametrize("target", ["test", "soak", "parity", "bench"])
def test_an_unknown_profile_is_refused_with_the_names(target):
    done = subprocess.run(["make", "-o", "setup", target, "TIMING=moon"], cwd=CHECKOUT, text=True,
                          capture_output=True, timeout=60)
    assert done.returncode and all(name in done.stderr for name in PROFILES)
