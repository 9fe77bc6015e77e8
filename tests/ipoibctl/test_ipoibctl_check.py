# SPDX-License-Identifier: GPL-2.0
"""ipoibctl check."""

import re

import pytest

from admin import idle_host
from ctl import MANUAL, guid, tags
from marks import second_tier
from recovery import build, set_neighbours
from tests.bed.vm import traffic, wait_for
from tests.bed.vm.build import Module

BAD_QPN = "00:00:00:01:fe:80" + ":00" * 13 + ":98"
NOBODY = "00:00:00:99:fe:80" + ":00" * 13 + ":99"
MODULES = "/run/modules/lib/modules"
# The guest's own modules would load the in-tree driver at the next boot.
WITH_MODULES = ["unshare", "-m", "sh", "-ec",
                f'mount --bind {MODULES} /lib/modules; exec "$@"', "-"]


@pytest.fixture
def modules(guest):
    guest.run(f"mkdir -p {MODULES}")
    yield
    guest.run("rm -r /run/modules")


def findings(host, check, *words, under=()):
    result = host.run([*under, "ipoibctl", "--json", "check", *words], check=False)
    failed = any(found["severity"] == "failure" for found in result.json())
    assert result.returncode == (7 if failed else 0) and not result.stderr, result
    assert check in tags(MANUAL.read_text().partition(".SH CHECKS")[2].partition(".SH")[0])
    return [found for found in result.json() if found["check"] == check]


def wait_finding(host, check, problem, *words):
    return wait_for(lambda: [found for found in findings(host, check, *words)
                             if re.search(problem, found["problem"])], problem)[0]


def pair(fabric):
    return build(fabric, "ours", "ours")


def test_a_healthy_host_passes(shared, modules):
    a, b = shared(pair)
    traffic.tcp(a, b, b.ipv4, size=1000)
    # No run may fail. But if the whole guest is held up, a peer can seem slow for a moment.
    wait_for(lambda: a.run([*WITH_MODULES, "ipoibctl", "check"]).stdout == "No problems found.\n",
             "a clean report", 20)


def test_checks_are_chosen_and_skipped_by_the_names_in_the_manual(fabric):
    a = idle_host(fabric)

    def found(*words):
        result = a.run(["ipoibctl", "--json", "check", *words], check=False)
        return result.returncode, [each["check"] for each in result.json()]

    names = tags(MANUAL.read_text().partition(".SH CHECKS")[2].partition(".SH")[0])
    refusal = a.run("ipoibctl check --only x", check=False).stderr
    assert names == set(re.split(", | or ", refusal.strip().partition("use ")[2]))
    assert found() == found("--only", ",".join(names)) == (7, ["carrier", "next-boot"])
    assert found("--skip", "Carrier") == found("-o", "drops, next_boot") == (0, ["next-boot"])
    assert found("--only", "carrier", "--only", "mode", "--skip", "mode") == (7, ["carrier"])
    fabric.use("none")
    assert found("--skip", "driver,next-boot") == (0, [])


def test_it_finds_what_the_next_boot_would_load(shared, modules):
    a, _ = shared(pair)
    guest, running = a.guest, a.guest.kernel.release
    ours = Module(guest.kernel, "production").build()
    version = guest.read("/sys/module/ib_ipoib/version")

    def install(release, folder, image, name="ib_ipoib.ko"):
        guest.run(["mkdir", "-p", f"{MODULES}/{release}/kernel", f"{MODULES}/{release}/{folder}"])
        guest.write(f"{MODULES}/{release}/{folder}/{name}", image)
        guest.run(["depmod", "-b", "/run/modules", release])

    def problems():
        return [found["problem"] for found in findings(a, "next-boot", under=WITH_MODULES)]

    in_tree = guest.kernel.module_files("ib_ipoib")[-1]
    install(running, "kernel", in_tree.read_bytes(), in_tree.name)
    assert problems() == [f"the next boot of {running} loads another driver: "
                          f"/lib/modules/{running}/kernel/{in_tree.name}"]
    install(running, "updates", ours.read_bytes())
    guest.run(f"mkdir -p {MODULES}/4.0/kernel {MODULES}/100.0")
    assert problems() == []

    guest.run(f"mkdir -p {MODULES}/9.0/kernel {MODULES}/10.0/kernel")
    assert problems() == ["the next boot of 10.0 finds no ib_ipoib"]
    other = "9" * len(version)
    install("10.0", "updates", ours.read_bytes().replace(f"version={version}\0".encode(),
                                                         f"version={other}\0".encode()))
    assert problems() == [f"the next boot of 10.0 loads version {other}, but {version} is running"]


def test_it_finds_a_small_neighbour_table_and_its_advice_helps(fabric):
    a = idle_host(fabric)
    a.up()
    setting = "/proc/sys/net/ipv4/neigh/default/gc_thresh"
    # Below the first, the kernel lets no entry expire.
    fabric.override(f"{setting}1", 1000)
    fabric.override(f"{setting}2", 200)
    fabric.override(f"{setting}3", 1000)

    def fill(state):
        entry = f"lladdr {NOBODY} dev ib0 nud {state}\n"
        a.run("ip -batch -", stdin="".join(f"neigh replace 10.0.0.{i} {entry}" for i in range(190)))
        return findings(a, "neighbour-table")

    assert not fill("permanent")
    a.run("ip neigh flush dev ib0 nud all")
    assert not fill("stale extern_learn")
    a.run("ip neigh flush dev ib0 nud all")
    found, = fill("stale")
    assert "ipv4" in found["problem"] and "gc_thresh2 is 200" in found["problem"]
    assert (found["ifname"], found["severity"]) == (None, "warning")
    fabric.guest.write(f"{setting}3", 190)
    assert findings(a, "neighbour-table")[0]["severity"] == "failure"
    fabric.guest.run(["sysctl", *re.findall(r"net\.\S+=\d+", found["advice"])])
    assert not findings(a, "neighbour-table")


def test_it_finds_peers_on_ud_or_without_a_path_and_drops(fabric):
    a, b = pair(fabric)
    for host in a, b:
        host.adapter.fault("reject_req", "all")
    set_neighbours(a, {"192.0.2.98": BAD_QPN, "192.0.2.99": NOBODY})
    traffic.Endpoint(a, "udp-send", b.ipv4, "192.0.2.99", gap_us=2_000_000, timeout=600)
    stuck = wait_finding(a, "peers-on-ud", rf": 1, such as {b.ipv4} \(connection rejected")
    assert stuck["ifname"] == "ib0" and "ipoibctl reset" in stuck["advice"]
    wait_finding(a, "no-path", ": 1, such as 192.0.2.99 .*no path")
    assert not findings(a, "drops")
    a.set_mode("datagram")
    assert not findings(a, "peers-on-ud")

    flood = traffic.Endpoint(a, "udp-send", "192.0.2.98", size=100, gap_us=2000)
    assert "ip neigh" in wait_finding(a, "drops", r"tx_drop_address rose by \d+")["advice"]
    wait_for(lambda: a.stats()["tx_drop_address"] >= 100, "more drops")
    flood.process.kill()
    assert not findings(a, "drops")

    traffic.Endpoint(a, "udp-send", "233.252.0.9", size=100, gap_us=2000)
    a.adapter.fault("fail_post_send", "all")
    assert wait_finding(a, "drops", "tx_error_post")["severity"] == "failure"


@second_tier
def test_it_passes_over_ordinary_losses_and_an_interface_that_goes_away(fabric):
    a, = build(fabric, "ours:datagram")
    a.adapter.fault("drop_sa_request", "all")
    traffic.Endpoint(a, "udp-send", "233.252.0.9", size=64, count=110).wait()
    wait_for(lambda: a.stats()["tx_drop_no_group"] >= 100, "the drops")
    a.adapter.fault("drop_sa_request", 0)
    assert not findings(a, "drops")

    def renamed_between_the_readings():
        fabric.bring_up(a)
        result = a.run("ipoibctl check & "
                       "until grep -qs nanosleep /proc/$!/wchan || [ ! -e /proc/$! ]; do :; done; "
                       "ip link set ib0 down; ip link set ib0 name renamed; wait $!", check=False)
        a.run("ip link set renamed name ib0")
        assert result.returncode in (0, 7) and not result.stderr
        return "renamed: no carrier" in result.stdout

    wait_for(renamed_between_the_readings, "check to see the new name")


def test_it_finds_why_there_is_no_carrier(fabric):
    a = idle_host(fabric)
    assert "is down" in findings(a, "carrier")[0]["problem"]
    fabric.bring_up(a)
    a.set("create_child", "0x8001")
    assert not findings(a, "carrier")
    assert "is down" in findings(a, "carrier", "ib0.8001")[0]["problem"]

    a.up("ib0.8001")
    missing = wait_finding(a, "carrier", f"P_Key is not in .*{guid(a)}, P_Key 0x8001")
    assert missing["ifname"] == "ib0.8001" and "partition" in missing["advice"]
    text = a.run("ipoibctl check", check=False).stdout
    assert text.startswith(f"failure carrier: ib0.8001: {missing['problem']}\n"
                           f"    {missing['advice']}\n")

    fabric.sm.stop()
    a.adapter.fault("link", "down")
    a.adapter.fault("link", "up")
    assert "opensm" in wait_finding(a, "carrier", "no subnet manager", "ib0")["advice"]

    assert "no interface" in findings(fabric.namespace("empty"), "driver")[0]["problem"]
    fabric.use("none")
    result = a.run("ipoibctl --json check", check=False)
    assert result.returncode == 3 and "not loaded" in result.json()[0]["problem"]


@second_tier
def test_it_finds_failed_joins_and_a_lack_of_connected_mode(fabric):
    a, b = build(fabric, "ours", "intree")
    a.adapter.fault("fail_attach_mcast", "all")
    traffic.Endpoint(a, "udp-recv", "233.252.0.1", timeout=600)
    wait_finding(a, "multicast", r"such as ff12:401b:ffff::9fc:1 \(join: ")

    a.adapter.fault("fail_create_qp", "all")
    traffic.Endpoint(b, "udp-send", a.ipv4, size=100, gap_us=20000)
    wait_finding(a, "connected-mode", "connected mode is unavailable")
