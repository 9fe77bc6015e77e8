# SPDX-License-Identifier: GPL-2.0
"""Scenarios in which the link, the adapter or one peer is the bottleneck."""

from statistics import mean, median

from .bed import Bed, Scenario, scenario
from .verdict import Cost

SCENARIOS: list[Scenario] = []
STALLED_PEER = "A peer that is slow or stops taking packets"
QUEUEING = "Packets that wait for the link"


@scenario(SCENARIOS, Cost("ms for 2 MB", listed_as="A receiver without buffers"))
def tcp_to_an_in_tree_host_whose_ring_runs_dry(bed: Bed) -> list[float]:
    guest = bed.fabric.guest
    bed.fabric.use("both")
    guest.rmmod("ib_ipoib")
    guest.modprobe("ib_ipoib", recv_queue_size=16)
    bed.mixed(bed.driver, "intree", mtu=1500)
    *times, dry = bed.run("""
        warm 1 192.0.2.2; warm 2 192.0.2.1
        for port in {6001..6015}; do
            spawn 2 traffic tcp-recv port=$port bytes=2000000; sleep 0.1
            on 1 traffic tcp-send port=$port bytes=2000000 192.0.2.2 >/dev/null; wait $!
            tally 2 microseconds
        done
        counter 2 rnr_naks_sent""")
    bed.fabric.reset()
    guest.rmmod("ib_ipoib")
    if not dry:
        raise RuntimeError("the ring never ran dry")
    # The slowest transfer is left out, so only a stall that recurs shows in the mean.
    return [mean(sorted(times)[:-1]) / 1000]


def _lost_beside(bed: Bed, trouble: str) -> list[float]:
    """One socket with the default buffer sends to 192.0.2.3 and to host 2 in turn."""
    return bed.run(f"""
        warm 1 192.0.2.2
        {trouble}
        spawn 2 traffic udp-recv count=1000 timeout=8; sleep 0.1
        on 1 traffic udp-send impatient=1 count=1000 size=1400 gap_us=2000 \\
            192.0.2.3 192.0.2.2 >/dev/null || :
        wait $! || :
        echo $((1000 - $(tally 2 packets)))""")


HEALTHY_PEER_LOSES = Cost("datagrams of 1,000 lost to the healthy peer", limit=0,
                          listed_as=STALLED_PEER)


@scenario(SCENARIOS, HEALTHY_PEER_LOSES)
def socket_shared_with_a_dry_peer(bed: Bed) -> list[float]:
    bed.hosts(3)
    return _lost_beside(bed, "warm 1 192.0.2.3; fault 3 rnr all")


@scenario(SCENARIOS, HEALTHY_PEER_LOSES)
def socket_shared_with_a_peer_that_acknowledges_nothing(bed: Bed) -> list[float]:
    bed.hosts(3)
    return _lost_beside(bed, "warm 1 192.0.2.3; fault 3 no_ack 1")


@scenario(SCENARIOS, HEALTHY_PEER_LOSES)
def socket_shared_with_an_absent_peer(bed: Bed) -> list[float]:
    absent = bed.hosts(2)[1].get("address")[:-5] + "77:77"
    return _lost_beside(bed, f"on 1 ip neigh add 192.0.2.3 lladdr {absent} dev ib0")


@scenario(SCENARIOS, HEALTHY_PEER_LOSES)
def socket_shared_with_a_peer_without_a_path(bed: Bed) -> list[float]:
    address = bed.hosts(3)[2].get("address")
    return _lost_beside(bed, f"on 1 ip neigh add 192.0.2.3 lladdr {address} dev ib0\n"
                             "fault 1 drop_sa_request all")


@scenario(SCENARIOS, Cost("ms for 20 MB to the healthy peer", noise=10, listed_as=STALLED_PEER))
def tcp_beside_streams_to_a_stalled_peer(bed: Bed) -> list[float]:
    bed.hosts(3)
    return bed.run("""
        warm 1 192.0.2.2; warm 2 192.0.2.1
        for port in {6001..6008}; do spawn 3 traffic tcp-recv port=$port; done; sleep 0.1
        for port in {6001..6008}; do
            spawn 1 traffic tcp-send port=$port gap_us=20000 192.0.2.3
        done
        spawn 2 traffic tcp-recv bytes=20000000; sleep 0.3
        fault 3 no_ack 1; sleep 0.03
        on 1 traffic tcp-send bytes=20000000 192.0.2.2 >/dev/null; wait $!
        echo $(($(tally 2 microseconds) / 1000))
        fault 3 no_ack 0""")


@scenario(SCENARIOS, Cost("urgent datagrams of 20 lost", limit=0, listed_as=QUEUEING),
          Cost("dropped by the driver", limit=0))
def prio_qdisc_while_the_adapter_stalls(bed: Bed) -> list[float]:
    bed.fabric.guest.modprobe("sch_prio")
    bed.hosts(2)
    return bed.run("""
        on 1 tc qdisc replace dev ib0 root prio; warm 1 192.0.2.2
        spawn 2 traffic udp-recv count=20 timeout=2; sleep 0.1
        fault 1 stall 1
        on 1 traffic udp-send port=9 count=1200 size=8000 192.0.2.2 >/dev/null
        sleep 0.1
        on 1 traffic udp-send count=20 tos=0x10 192.0.2.2 >/dev/null
        sleep 0.1; fault 1 stall 0
        wait $! || :
        echo $((20 - $(tally 2 packets)))
        on 1 cat /sys/class/net/ib0/statistics/tx_dropped""")


@scenario(SCENARIOS, Cost("ms for a round trip", limit=10, listed_as=QUEUEING),
          Cost("percent of the link unused", noise=3), Cost("dropped by the driver", limit=0))
def requests_beside_48_streams_on_a_slow_link(bed: Bed) -> list[float]:
    """The requests are far enough apart for fq_codel to favour them."""
    bed.hosts(2)
    *trips, mbps, dropped = bed.run("""
        on 1 ethtool -L ib0 combined 4 2>/dev/null || :
        on 1 tc qdisc replace dev ib0 root fq_codel
        fault 1 rate 1000; warm 1 192.0.2.2; warm 2 192.0.2.1
        spawn 2 traffic udp-answer; spawn 2 iperf3 -s -p $((0x1451))
        until on 2 grep -q :1451 /proc/net/tcp6; do sleep 0.05; done
        spawn 1 iperf3 -c 192.0.2.2 -p $((0x1451)) -P 48 -t 20 -i 0
        # iperf3 looks for files of the host's as it starts, which can take any time.
        until (($(counter 1 rc_tx_bytes) > 10000000)); do sleep 0.05; done; sleep 0.5
        # Without a fork, whose wait for the CPU would count as an idle link.
        sample() {
            us=${EPOCHREALTIME/./}
            while read -r name bytes && [ $name != rc_tx_bytes ]; do :; done <$sender/counters
        }
        sender=${adapters[1]}; sample; first_us=$us first_bytes=$bytes
        # A socket for each, because a flow can share its bucket with a stream.
        for _ in {1..11}; do
            on 1 traffic udp-ask count=1 gap_us=80000 192.0.2.2 | grep -v packets
        done
        sample; echo $((8 * (bytes - first_bytes) / (us - first_us)))
        on 1 cat /sys/class/net/ib0/statistics/tx_dropped""")
    return [median(trips) / 1000, max(100 - mbps / 10, 0), dropped]


@scenario(SCENARIOS, Cost("datagrams of 200 lost", limit=0,
                          listed_as="While a connection is being made, or cannot be"))
def burst_to_a_cold_peer_behind_a_slow_sa(bed: Bed) -> list[float]:
    address = bed.hosts(2)[1].get("address")
    return bed.run(f"""
        on 1 ip neigh add 192.0.2.2 lladdr {address} dev ib0
        spawn 2 traffic udp-recv count=200 timeout=2; sleep 0.1
        fault 1 delay_sa_answer 200
        on 1 traffic udp-send count=200 size=1400 192.0.2.2 >/dev/null
        wait $! || :
        echo $((200 - $(tally 2 packets)))""")
