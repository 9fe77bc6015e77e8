# SPDX-License-Identifier: GPL-2.0
"""ipoibctl monitor and ipoibctl reset."""

import re
import signal
from datetime import datetime
from itertools import pairwise

from admin import idle_host
from ctl import WITHOUT_NET_ADMIN, Monitor, ask, assert_fails, guid, peer, wait_peer
from marks import checked_in_full, on
from recovery import build, introduce, qpns, wait_gone
from tests.bed.vm import traffic, wait_for

RMEM_MAX = "/proc/sys/net/core/rmem_max"
UPTIME_STEP_MS = 10


def send(a, b):
    """With no ARP and no answer, only A opens a connection, and only when it sends."""
    introduce(a, b)
    traffic.udp(a, b, b.ipv4)


def connect(a, b):
    send(a, b)
    return wait_peer(a, b, state="connected")


def uptime_ms(host):
    return float(host.read("/proc/uptime").split()[0]) * 1000


@on("6.12", "debug", full=["6.1", "7.3"])
def test_monitor_follows_connections_and_reset_renews_one_peer(fabric):
    a, b, c = build(fabric, "ours", "ours", "ours")
    everything, only_c, elsewhere = Monitor(a), Monitor(a, "ib0", "-a", c.ipv4), Monitor(b)
    text = a.start("ipoibctl monitor")
    text.wait_output("carrier dev=ib0 carrier=yes state=up reason=")
    old, = connect(a, b)["connections"]
    to_b = qpns(a)
    kept = connect(a, c)["connections"][0]["local_qpn"]

    up = everything.wait(state="established", guid=guid(b))
    assert up.items() >= {"event": "connection", "ifname": "ib0", "transport": "rc", "queue": 0,
                          "role": "active", "old_state": "req-sent", "address": b.get("address"),
                          "local_qpn": old["local_qpn"], "ip_addresses": [b.ipv4]}.items()
    assert datetime.strptime(up["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
    text.wait_output(f" connection dev=ib0 ip={b.ipv4} guid={guid(b)} via=rc role=active queue=0 "
                     "from=req-sent state=established\n")

    before = a.counters()
    assert [row["guid"] for row in ask(a, "reset", b.ipv4)] == [guid(b)]
    everything.wait(state="closed", guid=guid(b))
    wait_gone(a, to_b)
    elsewhere.wait(state="closed", guid=guid(a))
    steps = everything.events(local_qpn=old["local_qpn"])
    assert len(steps) > 3 and all(x["state"] == y["old_state"] for x, y in pairwise(steps))
    assert not peer(a, b)
    assert connect(a, b)["connections"][0]["local_qpn"] != old["local_qpn"]
    assert before.delta()["sa_path"]
    assert [each["local_qpn"] for each in peer(a, c)["connections"]] == [kept]

    only_c.wait(state="established")
    assert {event["guid"] for event in only_c.events()} == {None, guid(c)}
    assert {event["guid"] for event in elsewhere.events()} == {None, guid(a)}


@checked_in_full
def test_errors_are_reported_and_aged_and_reset_ends_the_back_off(fabric):
    a, b = build(fabric, "ours", "ours")
    monitor = Monitor(a)
    a.adapter.fault("reject_req", "all")
    start = uptime_ms(a)
    send(a, b)
    error = monitor.wait(event="error", guid=guid(b))["last_error"]
    assert error.startswith("connection rejected: ")
    first = wait_peer(a, b, state="backing-off", last_error=error)["last_error_age_ms"]
    assert first <= uptime_ms(a) - start + UPTIME_STEP_MS
    wait_for(lambda: peer(a, b)["last_error_age_ms"] > first, "the error to age")

    a.adapter.fault("reject_req", 0)
    shown = a.run(["ipoibctl", "reset", guid(b)]).stdout
    assert re.search(rf"{b.ipv4} +{guid(b)} .* {error}\n", shown)
    assert connect(a, b)["last_error"] is None


def test_reset_needs_net_admin_over_the_interfaces_namespace(fabric):
    a, b = build(fabric, "ours", "ours")
    held = connect(a, b)["connections"][0]["local_qpn"]
    for lesser in WITHOUT_NET_ADMIN, ["unshare", "-Ur"]:
        assert_fails(a, [*lesser, "ipoibctl", "reset", b.ipv4], 1, "needs CAP_NET_ADMIN")
    assert_fails(a, ["unshare", "-Urn", "ipoibctl", "reset", guid(b)], 6, "no such peer")
    assert peer(a, b)["connections"][0]["local_qpn"] == held

    container = a.start("exec unshare -Urn sh -c 'echo $$; exec sleep 600'")
    container.wait_output("\n")
    pid = int(container.stdout)
    a.run(f"ip link set ib0 netns {pid}")
    inside = f"nsenter -t {pid} -U -n"
    a.run(f"{inside} ip -batch -", stdin=f"address add {a.ipv4}/24 dev ib0\nlink set ib0 up\n")
    wait_for(lambda: not a.run(f"{inside} ping -c1 -W1 {b.ipv4}", check=False).returncode, "a ping")
    assert guid(b) in a.run(f"{inside} ipoibctl reset {b.ipv4}").stdout


@checked_in_full
def test_monitor_follows_the_carrier_reports_losses_and_ends_with_the_driver(fabric):
    a = idle_host(fabric)
    usual = fabric.guest.read(RMEM_MAX)
    fabric.override(RMEM_MAX, 4096)
    slow = Monitor(a, under=WITHOUT_NET_ADMIN)
    fabric.guest.write(RMEM_MAX, usual)
    prompt = Monitor(a)
    assert [(event["old_state"], event["state"], event["carrier"], event["guid"])
            for event in prompt.events()] == [(None, "admin-down", False, None)]

    slow.process.signal(signal.SIGSTOP)
    a.adapter.wait_active()
    for _ in range(12):
        a.up()
        a.down()
    fabric.bring_up(a)
    slow.process.signal(signal.SIGCONT)
    slow.wait(old_state=None, state="up")
    assert slow.events(event="lost") and slow.events()[-1]["state"] == "up"

    a.adapter.fault("link", "down")
    for monitor in prompt, slow:
        down = monitor.wait(event="carrier", state="port-down")
        assert down["carrier"] is False and "no link" in down["reason"]
    assert prompt.events(old_state="joining", state="up", carrier=True)
    assert len(prompt.events(state="admin-down")) == 13
    assert all(x["state"] == y["old_state"] for x, y in pairwise(prompt.events()))

    fabric.use("none")
    result = prompt.process.wait(check=False)
    assert result.returncode == 3 and "unloaded" in result.stderr
