# SPDX-License-Identifier: GPL-2.0
"""tools/check_hosts.py, between two simulated hosts."""

import re

from marks import on, only_in_full, without_providers
from tests.bed.vm import wait_for

# Any kernel would do. This one has the fewest other tests.
pytestmark = on("7.3")

SCRIPT = ["python3", "-IS", "tools/check_hosts.py"]
CHECKS = ("mode", "ping", "large ping", "DF ping", "multicast", "large multicast", "TCP payload",
          "throughput", "errors")


def start(host, peer, *options):
    return host.start([*SCRIPT, "--mib", 1, *options, peer.ipv4])


def verdicts(result):
    return {name: verdict for verdict, name in
            re.findall(r"^(PASS|FAIL|SKIP)  (.*?):", result.stdout, re.MULTILINE)}


def settings(*hosts):
    return [(host.get("mode"), host.get("mtu")) for host in hosts]


@without_providers
def test_two_good_hosts_pass_and_keep_their_settings(fabric):
    a, = fabric.hosts("ours", adapter={"netdev": "none"})
    b, = fabric.hosts("ours", flavour="hfi1", adapter={"mtu": 2048})
    a.set_mtu(1500)
    b.set_mode("connected", 9000)
    before, counters = settings(a, b), a.counters()
    runs = [start(host, peer, "--seconds", 1, "--timeout", 60) for host, peer in ((a, b), (b, a))]
    for host, run, path in zip((a, b), runs, ("verbs (the adapter offers no", "accelerated")):
        result = run.wait(300)
        assert verdicts(result) == dict.fromkeys(
            [f"{mode} {check}" for mode in ("datagram", "connected") for check in CHECKS] +
            ["ipoib-ng", "datagram path", "receive queues", "settings restored", "kernel log"],
            "PASS"), result
        for text in (f"kernel: {fabric.guest.kernel.release}", "version: ng-", "rc_tx_bytes: ",
                     f"adapter: {host.adapter.name} port 1", "DF ping: 65492 bytes", "bits/sec in",
                     f"datagram path: {path}", "RESULT: PASS"):
            assert text in result.stdout, result
    assert settings(a, b) == before
    assert min(counters.delta()[f"{transport}_rx_bytes"] for transport in ("ud", "rc")) > 1 << 20


@without_providers
def test_mlx5_passes_beside_an_in_tree_host_that_has_no_connected_mode(fabric):
    a, b = fabric.hosts("ours", "intree", flavour="mlx5")
    runs = [start(host, peer, "--seconds", 0, "--timeout", 60) for host, peer in ((a, b), (b, a))]
    ours, plain = (run.wait(300).stdout for run in runs)
    assert "PASS  datagram path: accelerated" in ours and "connected mode: MTU 65520" in ours
    assert re.search(r"PASS  receive queues: 32 flows came on \d+ of 2", ours)
    assert "PASS  connected mode: this host's driver has none" in plain


@only_in_full
@without_providers
def test_a_path_that_could_not_be_set_up_is_reported(fabric):
    a, b = fabric.hosts("ours", "ours", flavour="hfi1", adapter={"netdev_fails": "init"})
    for run in [start(host, peer, "--seconds", 0) for host, peer in ((a, b), (b, a))]:
        found = verdicts(run.wait(300, check=False))
        assert (found["datagram path"], found["datagram TCP payload"]) == ("FAIL", "PASS")


@only_in_full
def test_connections_that_never_come_up_are_reported(fabric):
    """Datagrams hide the fault from all but our ping that must not be fragmented."""
    a, b = fabric.hosts("ours", "intree")
    a.adapter.fault("reject_req", "all")
    before = settings(a, b)
    runs = [start(host, peer, "--seconds", 0, "--timeout", 5) for host, peer in ((a, b), (b, a))]
    results = [run.wait(300, check=False) for run in runs]
    for result in results:
        assert result.returncode == 1 and "RESULT: FAIL" in result.stdout, result
        assert verdicts(result).items() >= {
            "ipoib-ng": "PASS", "connected TCP payload": "PASS", "connected throughput": "SKIP",
            "connected large multicast": "SKIP", "settings restored": "PASS"}.items(), result
    assert verdicts(results[0])["connected DF ping"] == "FAIL"
    assert verdicts(results[1])["the peer's checks"] == "FAIL"
    assert re.search(r"cm_failures: \d", results[0].stdout)
    assert settings(a, b) == before


def test_an_interrupted_check_restores_both_hosts(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected", mtu=9000)
    first, second = start(a, b, "--seconds", 1), start(b, a, "--seconds", 1)
    wait_for(lambda: a.get("mode") == b.get("mode") == "datagram", "the check to begin", 120)
    fabric.guest.write("/dev/kmsg", "<4>NETDEV WATCHDOG: a line for the report\n")
    for result, why in ((first.stop(), "interrupted"), (second.wait(check=False), "")):
        assert result.returncode == 1 and f"FAIL  ran to the end: {why}" in result.stdout, result
        assert "FAIL  kernel log: NETDEV WATCHDOG: a line for the report" in result.stdout
    assert settings(a, b) == [("connected", "9000")] * 2


@only_in_full
def test_it_needs_a_peer_on_an_ipoib_link(fabric):
    a, b = fabric.hosts("ours", "ours")
    cases = [(a.start([*SCRIPT, *words]), status, message) for words, status, message in (
        ([], 2, "required: peer"),
        ([a.ipv4], 2, "not another host on the link"),
        (["198.51.100.1"], 2, "no route to 198.51.100.1"),
        (["--wait", 1, b.ipv4], 1, "is the check running there?"))]
    for run, status, message in cases:
        result = run.wait(check=False)
        assert result.returncode == status and message in result.stdout + result.stderr, result
