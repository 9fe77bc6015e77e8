# SPDX-License-Identifier: GPL-2.0
"""ethtool, on live interfaces."""

import re

import pytest

from admin import assert_refused, idle_host, installed, show
from marks import on, second_tier, stock_kernels, without_providers, without_rdmavt
from tests.bed.vm import traffic, wait_for


def connected_pair(fabric):
    return installed(fabric, mode="connected")


@stock_kernels
def test_driver_and_speed_are_reported(shared, provider):
    a, _ = shared(connected_pair)
    info = show(a, "-i")
    assert info["driver"] == ("mlx5_core[ib_ipoib]" if provider == "mlx5" else "ib_ipoib")
    assert a.exists(f"/sys/class/infiniband/{a.adapter.name}/device/../{info['bus-info']}")
    speed = int(a.read(f"{a.adapter.port}/rate").split()[0]) * 1000
    settings = show(a)
    assert [settings[name] for name in ("Speed", "Duplex", "Link detected")] == [
        f"{speed}Mb/s", "Full", "yes"]
    assert a.get("speed") == str(speed)


@stock_kernels
def test_statistics_count_by_transport_by_queue_and_by_reason(shared):
    a, b = shared(connected_pair)
    a.ping(b, "-M", "do", size=60000)
    sender, receiver = a.stats(), b.stats()
    traffic.tcp(a, b, b.ipv4, size=1 << 18)
    a.ping(b, count=3, size=1000)
    for way, counted in ("tx", sender.delta()), ("rx", receiver.delta()):
        queues = sum(value for name, value in counted.items()
                     if re.fullmatch(rf"queue\d+_{way}_bytes", name))
        assert 1 << 18 < counted[f"rc_{way}_bytes"] < 1 << 19
        assert 1 << 18 < queues < 1 << 19
        assert 3000 < counted[f"ud_{way}_bytes"] < 1 << 16
        assert counted[f"uc_{way}_bytes"] == counted[f"{way}_dropped"] == 0

    # A unicast address on a port that does not exist.
    a.run(f"ip neigh add 192.0.2.99 dev ib0 lladdr {b.get('address')[:-5]}ee:ee")
    before = a.stats()
    traffic.Endpoint(a, "udp-send", "192.0.2.99", count=1).wait()
    counted = wait_for(lambda: (delta := before.delta())["tx_dropped"] and delta, "the drop")
    assert {name: count for name, count in counted.items() if "drop" in name and count} == {
        "tx_dropped": 1, "tx_drop_no_path": 1}
    assert int(a.get("statistics/tx_dropped")) == before["tx_dropped"] + 1
    a.run("ip neigh del 192.0.2.99 dev ib0")


@without_providers("mlx5")
@without_rdmavt
def test_bad_settings_name_their_cause_and_change_nothing(shared):
    a, b = shared(connected_pair)
    before = [show(a, option) for option in ("-g", "-l", "-c")]
    for settings, cause in {
        "-G ib0 rx 64 tx 1": "at least 2 entries",
        "-G ib0 rx 8193": "exceeds maximum",
        "-L ib0 combined 65": "exceeds maximum",
        "-L ib0 combined 0": "no RX or TX channel",
        "-C ib0 rx-frames 4 rx-usecs 65536": "up to 65535",
        "-C ib0 tx-usecs 1": "cannot modify an unsupported parameter",
    }.items():
        assert_refused(a, f"ethtool {settings}", cause)
    a.adapter.fault("fail_modify_cq")
    assert_refused(a, "ethtool -C ib0 rx-usecs 5", "The adapter refuses")
    assert [show(a, option) for option in ("-g", "-l", "-c")] == before
    traffic.tcp(a, b, b.ipv4, size=1 << 17)


CHANGES = [
    ("-G", "rx 64 tx 8", {"RX": "64", "TX": "8"}),
    ("-L", "combined 4", {"Combined": "4"}),
    ("-C", "rx-usecs 50 rx-frames 8", {"rx-usecs": "50", "rx-frames": "8"}),
    ("-K", "rx off tx off sg off gro off", {
        "rx-checksumming": "off", "tx-checksumming": "off", "scatter-gather": "off",
        "tcp-segmentation-offload": "off", "generic-receive-offload": "off"}),
    ("-L", "combined 1", {"Combined": "1"}),
    ("-K", "rx on tx on sg on gro on", {
        "rx-checksumming": "on", "tx-checksumming": "on", "scatter-gather": "on",
        "tcp-segmentation-offload": "on", "generic-receive-offload": "on"}),
    ("-G", "rx 16 tx 300", {"RX": "16", "TX": "300"}),
]


@pytest.mark.parametrize("mode, transport", [
    pytest.param("connected", "rc", marks=stock_kernels),
    pytest.param("datagram", "ud", marks=second_tier)])
@without_providers
def test_settings_change_under_traffic(fabric, mode, transport):
    a, b = installed(fabric, mode=mode)
    unchanged = [a.get("address"), a.get("carrier_changes"), a.get("mtu")]
    streams = [traffic.Stream(a, b, b.ipv4, gap_us=40000),
               traffic.Stream(b, a, a.ipv6, gap_us=40000)]
    for option, settings, shown in CHANGES:
        a.run(f"ethtool {option} ib0 {settings}")
        assert shown.items() <= show(a, option.lower()).items()
        if option == "-L":
            assert len(a.glob("/sys/class/net/ib0/queues/tx-*")) == int(shown["Combined"])
        before = a.counters()
        wait_for(lambda: min(before.delta()[f"{transport}_{way}_bytes"] for way in ("rx", "tx")) >
                 1 << 16, f"{transport} traffic both ways after {option} {settings}")
    for stream in streams:
        stream.finish()
    assert [a.get("address"), a.get("carrier_changes"), a.get("mtu")] == unchanged


@on("6.12", "5.10")
@without_providers
@without_rdmavt
def test_settings_reach_the_adapter(fabric):
    a, b = installed(fabric)
    a.run("ethtool -G ib0 rx 100")
    wait_for(lambda: a.counters()["posted_receives"] == 100, "a ring of 100 receives")

    for state in "on", "off":
        a.run(f"ethtool -K ib0 tx {state}")
        before = a.counters()
        traffic.udp(a, b, b.ipv4, count=4)
        assert before.delta()["csum_tx"] == (4 if state == "on" else 0)

    def interrupts_for_20_datagrams():
        before = a.counters()
        traffic.udp(b, a, a.ipv4, count=20, gap_us=2000)
        return sum(n for name, n in before.delta().items() if name.startswith("interrupts_"))

    a.run("ethtool -C ib0 rx-frames 1000 rx-usecs 65535")
    wait_for(lambda: interrupts_for_20_datagrams() < 5, "interrupts to be moderated")
    a.run("ethtool -C ib0 rx-frames 0 rx-usecs 0")
    wait_for(lambda: interrupts_for_20_datagrams() > 10, "an interrupt for most datagrams")


@without_rdmavt
def test_new_values_end_adaptive_moderation(fabric):
    (a,) = installed(fabric, 1)
    assert show(a, "-c")["Adaptive RX"] == "on"
    assert "turn adaptive-rx off" in a.run("ethtool -C ib0 rx-usecs 1").stderr
    assert show(a, "-c")["Adaptive RX"] == "off"
    a.run("ethtool -C ib0 adaptive-rx on")
    assert show(a, "-c")["Adaptive RX"] == "on"


@without_providers("mlx5")
def test_adapter_without_moderation_says_so(fabric):
    (host,) = installed(fabric, 1, flavour="hfi")
    assert show(host, "-c")["Adaptive RX"] == "off"
    assert "has no CQ moderation" in host.run("ethtool -C ib0 rx-usecs 5").stderr


@without_providers("mlx5")
def test_settings_made_while_down_hold_once_up(fabric):
    host = idle_host(fabric)
    assert [show(host)[name] for name in ("Speed", "Link detected")] == ["Unknown!", "no"]
    for option, settings, _ in CHANGES[:3]:
        host.run(f"ethtool {option} ib0 {settings}")
    posted = host.counters()
    fabric.bring_up(host)
    wait_for(lambda: posted.delta()["posted_receives"] == 64, "a ring of 64 receives")
    for option, _, shown in CHANGES[:3]:
        assert shown.items() <= show(host, option.lower()).items()


@without_providers
@without_rdmavt
def test_statistics_list_the_queues_that_the_interface_has_had(fabric):
    host = idle_host(fabric)
    for queues, listed in (3, 3), (1, 3):
        host.run(f"ethtool -L ib0 combined {queues}")
        assert {name.partition("_")[0] for name in host.stats() if name.startswith("queue")} == {
            f"queue{number}" for number in range(listed)}
