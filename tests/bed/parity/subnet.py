# SPDX-License-Identifier: GPL-2.0
"""Scenarios of outages and of load on the SA, and of what an administrator waits for."""

from .bed import Bed, Scenario, scenario
from .verdict import Cost

SCENARIOS: list[Scenario] = []
JOINS = "Joins that fail"
GROUPS = "239.7.0.{1..50}"
OUTAGE = (Cost("ms until large packets pass again", noise=800, limit=1000,
               listed_as="A peer that was away"),
          Cost("path MTUs learnt", limit=0))


def _outage(bed: Bed, leave: str, come_back: str) -> list[float]:
    """The time counts from when host 2 has carrier again."""
    # The subnet manager programs the switch only after it has answered a join, so that host's
    # first ARP request can be lost, with either driver.
    bed.hosts(2)[1].sysctl("net.ipv4.neigh.ib0.retrans_time_ms", 100)
    return bed.run(f"""
        warm 1 192.0.2.2; warm 2 192.0.2.1
        spawn 1 stdbuf -oL ping -nD -i 0.2 -M do -s 8000 192.0.2.2; sleep 1
        {leave}; sleep 3; {come_back}
        until on 2 grep -q 1 /sys/class/net/ib0/carrier; do sleep 0.02; done
        start=$(now) seen=$(grep -c 'bytes from' /tmp/out1)
        for _ in {{1..600}}; do
            (($(grep -c 'bytes from' /tmp/out1) > seen)) && break; sleep 0.05
        done
        echo $(($(now) - start))
        on 1 ip route get 192.0.2.2 | grep -c 'mtu 2044' || :""")


@scenario(SCENARIOS, *OUTAGE)
def peer_is_down_for_3_s(bed: Bed) -> list[float]:
    return _outage(bed, "on 2 ip link set ib0 down", "on 2 ip link set ib0 up")


@scenario(SCENARIOS, *OUTAGE)
def peers_cable_is_out_for_3_s(bed: Bed) -> list[float]:
    return _outage(bed, "fault 2 link down", "fault 2 link up")


@scenario(SCENARIOS, *OUTAGE)
def peer_is_silent_for_8_s(bed: Bed) -> list[float]:
    return _outage(bed, "fault 2 dead 1; sleep 5", "fault 2 dead 0")


@scenario(SCENARIOS, Cost("path MTUs learnt", limit=0))
def tcp_through_ip_in_ip_while_the_peer_is_down_for_3_s(bed: Bed) -> list[float]:
    bed.fabric.guest.modprobe("ipip")
    bed.hosts(2)
    return bed.run("""
        for host in 1 2; do
            on $host ip link add tunnel up mtu 8980 type ipip remote 192.0.2.$((3 - host))
            on $host ip address add 198.51.100.$host/24 dev tunnel
        done
        warm 1 192.0.2.2; spawn 2 traffic tcp-recv bytes=3000000; receiver=$!; sleep 0.1
        spawn 1 traffic tcp-send bytes=3000000 gap_us=50000 198.51.100.2; sleep 0.5
        on 2 ip link set ib0 down; sleep 3; on 2 ip link set ib0 up; wait $receiver
        on 1 ip route show cache | grep -c mtu || :""")


@scenario(SCENARIOS, Cost("pings of 100 lost", noise=1, listed_as="The subnet manager restarts"))
def subnet_manager_asks_for_new_joins(bed: Bed) -> list[float]:
    bed.hosts(2)
    return bed.run("""
        warm 1 192.0.2.2; warm 2 192.0.2.1
        spawn 1 ping -n -i 0.02 -c 100 -W 2 192.0.2.2; sleep 0.5
        for host in 1 2; do
            fault $host delay_sa_answer 100; fault $host event client_reregister
        done
        wait $! || :
        echo $((100 - $(grep -c 'bytes from' /tmp/out1)))""")


def _requests_after_30_s(bed: Bed, steps: str) -> list[float]:
    bed.hosts(1)
    requests, = bed.run(f"""
        sleep 10; fault 1 drop_sa_request all
        {steps}
        sleep 30; before=$(counter 1 sa_request); sleep 60
        echo $(($(counter 1 sa_request) - before))
        fault 1 drop_sa_request 0; sleep 4""")
    return [requests / 60]


@scenario(SCENARIOS, Cost("SA requests a second", noise=1, listed_as=JOINS))
def silent_sa_and_one_datagram_to_each_of_50_groups(bed: Bed) -> list[float]:
    return _requests_after_30_s(bed, f"on 1 traffic udp-send count=1 {GROUPS} >/dev/null")


@scenario(SCENARIOS, Cost("SA requests a second", noise=1, limit=18, listed_as=JOINS))
def silent_sa_and_50_groups_to_listen_to(bed: Bed) -> list[float]:
    return _requests_after_30_s(bed, f"""
        on 1 sysctl -q net.ipv4.igmp_max_memberships=64
        printf 'address add %s/32 dev ib0 autojoin\\n' {GROUPS} | on 1 ip -batch -""")


@scenario(SCENARIOS, Cost("SA requests in 45 s", listed_as=JOINS),
          Cost("SA requests in the next 10 s", noise=40, listed_as=JOINS))
def slow_sa_and_1000_absent_ipv6_neighbours(bed: Bed) -> list[float]:
    bed.fabric.override("/proc/sys/net/ipv6/neigh/default/gc_thresh3", 4096)
    bed.hosts(1)
    return bed.run("""
        sleep 10; fault 1 delay_sa_answer 4000; before=$(counter 1 sa_request)
        on 1 traffic udp-send count=1 size=20 2001:db8::1:{1..1000} >/dev/null
        sleep 45; echo $(($(counter 1 sa_request) - before)); before=$(counter 1 sa_request)
        sleep 10; echo $(($(counter 1 sa_request) - before))
        fault 1 delay_sa_answer 0; on 1 ip link set ib0 down; sleep 20""")


@scenario(SCENARIOS, Cost("ms to go down", noise=20),
          Cost("ms from up to an answer", noise=250))
def link_goes_down_and_up(bed: Bed) -> list[float]:
    bed.hosts(2)
    return bed.run("""
        warm 1 192.0.2.2; warm 2 192.0.2.1
        # Whether the first ARP request gets out is a matter of chance, and must not cost a second.
        on 1 sysctl -qw net.ipv4.neigh.ib0.retrans_time_ms=50
        start=$(now); on 1 ip link set ib0 down; echo $(($(now) - start))
        sleep 3
        start=$(now); on 1 ip link set ib0 up; reach 1 192.0.2.2; echo $(($(now) - start))""")


@scenario(SCENARIOS, Cost("ms", listed_as="Deleting a child"))
def deleting_50_children(bed: Bed) -> list[float]:
    # The guest expedites every grace period, which would hide how many there are.
    bed.fabric.override("/sys/kernel/rcu_expedited", 0)
    bed.hosts(1, mode="datagram")
    return bed.run("""
        # On mlx5, the in-tree driver's children have too few queues for more.
        on 1 ethtool -L ib0 combined 1 2>/dev/null || :
        printf 'link add link ib0 name c%s up type ipoib\\n' {1..50} | on 1 ip -batch -
        sleep 3; start=$(now)
        printf 'link del c%s\\n' {1..50} | on 1 ip -batch -
        echo $(($(now) - start))""")
