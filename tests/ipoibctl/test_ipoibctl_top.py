# SPDX-License-Identifier: GPL-2.0
"""ipoibctl top, and the commands that stay bounded among many peers."""

import json

from ctl import ask, guid, name_hosts
from marks import second_tier
from recovery import Flow, build, set_neighbours
from tests.bed.vm import traffic, wait_for


def test_it_ranks_the_busiest_peers_on_every_screen(fabric):
    a, busy, calm, idle = build(fabric, *["ours"] * 4)
    name_hosts(fabric, {busy.ipv4: "node-b"})
    a.ping(idle)
    Flow(a, calm).wait("rc")
    Flow(busy, a, size=30000).wait("rc")

    def ranked():
        lines = a.run("ipoibctl top --json --resolve --count 2 --every 0.5").stdout.splitlines()
        screens = [json.loads(line)["busiest"] for line in lines]
        assert len(screens) == 2
        rows = screens[1]
        return ([row["guid"] for row in rows] == [guid(busy), guid(calm)] and
                300_000 < rows[0]["rx_bytes_per_second"] < 900_000 and
                2000 < rows[1]["tx_bytes_per_second"] < 7000 and rows[0])

    first = wait_for(ranked, "25 datagrams a second from one peer and to the other")
    assert (first["ip_addresses"][0], first["hostname"]) == (busy.ipv4, "node-b")

    text = wait_for(lambda: guid(busy) in (text := a.run("ipoibctl top -c 1 -l 1").stdout
                                           .partition("Busiest peers\n")[2]) and text, "a row")
    assert "\033" not in text and len(text.split("\n")) == 4
    screen = a.run(["script", "-qec", "stty rows 11; ipoibctl top --count 1", "/dev/null"]).stdout
    assert screen.startswith("\033[H") and screen.count("\n") < 11 and "Busiest" in screen


@second_tier
def test_top_and_metrics_stay_small_with_many_troubled_peers(fabric):
    a, = build(fabric, "ours:datagram")
    neighbours = {f"192.0.2.{number}": "00:00:00:99:fe:80" + ":00" * 13 + f":{number:02x}"
                  for number in range(10, 250)}
    set_neighbours(a, neighbours)
    quiet = a.run("ipoibctl metrics").stdout.count("\n")
    traffic.Endpoint(a, "udp-send", *neighbours, size=64, gap_us=1_000_000, timeout=600)
    wait_for(lambda: len(ask(a, "top", "--count", "1")["troubled"]) == 10, "ten troubled peers")
    count = wait_for(lambda: a.run("ipoibctl metrics").stdout.count("\n") - quiet, "their series")
    assert 0 < count <= 40


def test_it_ends_with_the_driver(fabric):
    a, = build(fabric, "ours")
    process = a.start("ipoibctl top --every 0.1")
    process.wait_output("Busiest")
    fabric.use("none")
    result = process.wait(check=False)
    assert result.returncode == 3 and "not loaded" in result.stderr
