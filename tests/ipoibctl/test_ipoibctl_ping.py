# SPDX-License-Identifier: GPL-2.0
"""ipoibctl ping says where the way to a peer ends."""

import pytest

from admin import bonded_pair
from ctl import assert_fails, guid, name_hosts, wait_peer
from marks import second_tier, with_connectx, without_connectx, without_providers
from recovery import build, set_neighbours
from tests.bed.vm import wait_for

STEPS = ["neighbour", "path", "datagram", "handshake", "data"]
NOBODY = "80:00:00:99:fe:80" + ":00" * 13 + ":99"
DRIVERS = ["ours", pytest.param("intree", marks=second_tier)]


def ping(host, *words, wait=60):
    """Each step that did not pass, with its result and detail."""
    result = host.run(["ipoibctl", "--json", "ping", "--wait", wait, *words], check=False,
                      timeout=300)
    steps = result.json()
    failed = [step["step"] for step in steps if step["result"] == "failed"]
    assert result.returncode == (7 if failed else 0) and not result.stderr, result
    assert [step["step"] for step in steps] == STEPS[:len(steps)]
    assert len(steps) == len(STEPS) or steps[-1]["result"] == "failed"
    return {step["step"]: f"{step['result']}: {step['detail']}" for step in steps
            if step["result"] != "ok"}


def wait_failure(host, address, step, detail):
    """The wait is short, so on a busy machine another step can run out of time too."""
    wait_for(lambda: list(found := ping(host, address, wait=1)) == [step] and
             found[step].startswith("failed: ") and detail in found[step], f"{step} to fail")


@with_connectx
@pytest.mark.parametrize("driver", ["ours", "intree", "intree:datagram"])
def test_healthy_peer_passes_on_ud_and_on_the_connection(fabric, driver):
    a, b = build(fabric, "ours", driver)
    for address in b.ipv4, b.ipv6:
        before = b.counters()
        assert ping(a, address) == {}
        assert before.delta()["rc_rx_bytes"] > 65000 and before.delta()["rc_rx_tcp"]


def test_peer_is_named_in_any_way_and_small_mtus_and_datagram_mode_are_tested(fabric):
    a, b = build(fabric, "ours", "ours")
    a.set_mtu(1500)
    name_hosts(fabric, {b.ipv4: "node-b"})
    local = b.run("ip -j -6 address show ib0 scope link").json()[0]["addr_info"][-1]["local"]
    for words in ["node-b"], [guid(b)], ["ib0", b.ipv4], [f"{local}%ib0"], ["ib0", local]:
        assert ping(a, *words) == {}
    lines = a.run(f"ipoibctl ping -w 60 {b.ipv4}").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [[step, "ok"] for step in STEPS]

    a.run(f"ip route add 203.0.113.0/24 via {b.ipv4}")
    assert_fails(a, "ipoibctl ping 203.0.113.1", 6, "not a neighbour")
    assert_fails(a, "setpriv --bounding-set -net_raw ipoibctl ping node-b", 1, "CAP_NET_RAW")

    b.set_mode("datagram")
    b.set("cm_transport", "none")
    wait_for(lambda: "00:" + b.get("address")[3:] in a.run(f"ip neigh show {b.ipv4}").stdout,
             "the announcement")
    assert ping(a, b.ipv4) == {"handshake": "skipped: the peer offers no connections"}
    a.set_mode("datagram")
    assert ping(a, b.ipv4) == {"handshake": "skipped: this interface is in datagram mode"}


def test_it_stops_at_the_neighbour_or_the_path(fabric):
    a, = build(fabric, "ours")
    wait_failure(a, "192.0.2.77", "neighbour", "no answer to ARP")
    set_neighbours(a, {"192.0.2.77": NOBODY})
    assert ping(a, "192.0.2.77") == {"path": "failed: path query: the SA knows no path"}
    a.adapter.fault("link", "down")
    a.wait_carrier(present=False)
    wait_failure(a, "192.0.2.77", "neighbour", "ib0 has no carrier")


@without_providers
@pytest.mark.parametrize("driver", DRIVERS)
def test_broken_datagrams_do_not_hide_a_working_connection(fabric, driver):
    a, b = build(fabric, "ours", driver)
    for host, other in (a, b), (b, a):
        set_neighbours(host, {other.ipv4: other.get("address")})
    assert ping(a, b.ipv4) == {}
    a.adapter.fault("drop_ud", "all")
    wait_failure(a, b.ipv4, "datagram", "no answer to ARP on UD")


@pytest.mark.parametrize("driver", DRIVERS)
def test_it_stops_at_the_handshake_although_icmp_works(fabric, driver):
    a, b = build(fabric, "ours", f"{driver}:datagram")
    a.adapter.fault("reject_req", "all")
    a.ping(b)
    wait_failure(a, b.ipv4, "handshake", "connection rejected")
    a.adapter.fault("reject_req", 0)
    a.adapter.fault("drop_cm_req", "all")
    a.run(["ipoibctl", "reset", b.ipv4])
    wait_failure(a, b.ipv4, "handshake", "no answer")


@without_connectx
@pytest.mark.parametrize("driver", DRIVERS)
def test_it_stops_at_the_data_although_icmp_works(fabric, driver):
    a, b = build(fabric, "ours", f"{driver}:datagram")
    b.adapter.fault("no_ack")
    a.ping(b)
    assert list(found := ping(a, b.ipv4)) == ["data"] and "connection lost" in found["data"]


@second_tier
def test_it_tells_a_firewall_from_a_broken_connection(fabric):
    a, b = build(fabric, "ours", "ours")
    b.run("ip rule add ipproto tcp sport 9 blackhole")
    wait_failure(a, b.ipv4, "data", "a firewall drops port 9")
    assert ping(a, "--port", 22, b.ipv4) == {}


@second_tier
def test_it_follows_a_bond_to_its_active_slave(fabric):
    a, b = bonded_pair(fabric, "connected")
    assert ping(a, b.ipv4) == {}
    wait_peer(a, b, state="connected")
    a.set("bonding/active_slave", "ib1", "bond0")
    before = a.stats("ib1")
    assert ping(a, "bond0", b.ipv4) == {}
    assert before.delta()["rc_tx_bytes"] > 65000
