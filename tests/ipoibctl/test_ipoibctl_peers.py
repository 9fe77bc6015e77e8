# SPDX-License-Identifier: GPL-2.0
"""Finding peers with ipoibctl: by address, name and state, behind a bond, and by completion."""

import re

from admin import bonded_pair
from ctl import Monitor, ask, assert_fails, gid, guid, name_hosts, peer, table, wait_peer
from marks import on, second_tier
from recovery import set_neighbours
from tests.bed.vm import traffic, wait_for

ABSENT, ABSENT_ADDRESS = "192.0.2.10", "00:00:00:99:fe:80" + ":00" * 13 + ":99"
# It calls the function as Bash does, which splits words at ":" and "=".
COMPLETE = """. tools/ipoibctl/completion.bash
for COMP_LINE; do
    COMP_POINT=${#COMP_LINE}
    $(complete -p ipoibctl | cut -d ' ' -f 3) ipoibctl "${COMP_LINE##*[ :=]}"
    echo "${COMPREPLY[*]}"
done"""


def named(fabric):
    """A's peers are B, which is connected, C, which is on UD, and one that does not exist."""
    fabric.subnet("Default=0x7fff, ipoib, mtu=4, sl=3 : ALL=full;\n")
    # Without QoS, OpenSM gives every path SL 0.
    fabric.sm.restart(qos="TRUE")
    fabric.sm.wait_master()
    a, b, c = fabric.hosts("ours:connected", "ours:connected", "ours:datagram")
    name_hosts(fabric, {b.ipv4: "node-b", c.ipv6: "node-c"})
    set_neighbours(a, {c.ipv6: "00" + c.get("address")[2:], ABSENT: ABSENT_ADDRESS})
    set_neighbours(c, {a.ipv6: a.get("address")})
    a.ping(c.ipv6)
    a.ping(ABSENT, wait=0.1, check=False)
    a.ping(b.ipv6)
    traffic.tcp(a, b, b.ipv4, size=1000)
    wait_peer(a, b, state="connected")
    wait_for(lambda: any(row["last_error"] for row in ask(a, "peers")), "a path query to fail")
    return a, b, c


def guids(host, *words):
    return {row["guid"] for row in ask(host, "peers", *words)}


@on("6.12", full=["s390x"])
def test_peers_have_ip_addresses_guids_and_paths(shared):
    a, b, c = shared(named)
    found = peer(a, b)
    assert found["ip_addresses"][:2] == [b.ipv4, b.ipv6]
    assert found.items() >= {"guid": guid(b), "sl": 3, "rate_mbps": 40000, "path_mtu": 2048,
                             "last_error_age_ms": None}.items()
    # Reading the neighbours would make a monitoring script wait for RTNL.
    assert not {"ip_addresses", "hostname"} & set(ask(a, "peers")[0])
    assert peer(a, c)["ip_addresses"][0] == c.ipv6

    rows = table(a, "peers", "--ip")
    assert [row["IP"] for row in rows] == [b.ipv4, ABSENT, c.ipv6]
    assert rows[0].items() >= {"GUID": guid(b), "SL": "3", "RATE": "40", "PATH-MTU": "2048",
                               "STATE": "connected", "ERROR-AGE": "-"}.items()
    assert rows[1].items() >= {"SL": "-", "RATE": "-", "PATH-MTU": "-"}.items()
    assert re.fullmatch(r"\d+s", rows[1]["ERROR-AGE"]) and "HOST" not in rows[1]
    assert list(table(a, "peers")[0]) == [column for column in rows[0] if column != "IP"]


def test_guid_is_written_as_ibstat_does(shared):
    a, b, _ = shared(named)
    assert f"Port GUID: {peer(a, b)['guid']}\n" in a.run(["ibstat", b.adapter.name]).stdout


def test_names_are_looked_up_on_request(shared):
    a, b, _ = shared(named)
    assert [row["HOST"] for row in table(a, "peers", "--resolve")] == ["node-b", "-", "node-c"]
    assert [row["hostname"] for row in ask(a, "peers", "-r", "-a", b.ipv4)] == ["node-b"]


def test_a_peer_can_be_named_in_any_way(shared):
    a, b, c = shared(named)
    address, octets = b.get("address"), b.adapter.guid.to_bytes(8, "big")
    for name in (b.ipv4, b.ipv6.upper(), "2001:db8:0:0:0:0:0:2", "Node-B", gid(b), f"{gid(b)}%ib0",
                 guid(b), guid(b).upper(), hex(b.adapter.guid), octets.hex(), octets.hex(":"),
                 octets.hex(":", 2), address, "00" + address[2:], address.replace(":", "")):
        assert guids(a, "--address", name) == {guid(b)}, name
    assert guids(a, "-a", "node-c", "-a", b.ipv4) == {guid(b), guid(c)}
    assert guids(a, "-a", "192.0.2.77", "-a", f"{gid(b)}%lo") == set()
    assert [row["GUID"] for row in table(a, "peers", "-a", b.ipv4)] == [guid(b)]


def test_peers_are_filtered_by_state(shared):
    a, b, c = shared(named)
    assert guids(a, "--state", "Connected") == {guid(b)}
    assert guids(a, "--state", "DATAGRAM,no_path") == {guid(c), "0x0000000000000099"}
    assert guids(a, "-s", "connected", "-s", "datagram", "-a", c.ipv6) == {guid(c)}


def test_bad_values_and_options_are_refused(shared):
    a, _, _ = shared(named)
    for value in "", "192.0.2.256", "192.2", "0x", "0x" + "1" * 17, "00:02:c9", "2001:db8::g":
        assert_fails(a, ["ipoibctl", "peers", "-a", value], 2, f"'{value}' is not an IP address")
    for words, status, message in (
            ("peers -a node-x", 6, "cannot resolve 'node-x'"),
            ("peers -s connect", 2, "unknown state 'connect': use no-path,"),
            ("peers -s connected,", 2, "unknown state ''"),
            ("status --ip", 2, "status does not take --ip"),
            ("reset", 2, "reset needs a peer"),
            ("reset ib0", 2, "reset needs a peer"),
            ("reset ib0 node-b node-c", 2, "unexpected argument 'node-c'"),
            ("reset 192.0.2.77", 6, "192.0.2.77: no such peer"),
            ("reset lo node-b", 5, "lo: not an interface"),
            ("monitor ib7", 4, "ib7: no such interface"),
            ("monitor > /dev/full", 1, "No space left"),
            ("check --skip nothing", 2, "unknown check 'nothing': use driver, carrier,"),
            ("top --every 0", 2, "--every takes 0.1 to 3600 seconds, not '0'"),
            ("top --count 1x", 2, "--count takes a number from 1 to"),
            ("top --count 1 --every 0.1 > /dev/full", 1, "No space left"),
            ("ping", 2, "ping needs a peer"),
            ("ping --port 65536 node-b", 2, "--port takes a number from 1 to 65535"),
            ("ping 127.0.0.1", 6, "127.0.0.1: not a neighbour on an IPoIB interface"),
            ("ping lo node-b", 5, "lo: not an interface"),
            ("metrics --json", 2, "metrics does not take --json"),
            ("check lo", 5, "lo: not an interface")):
        assert_fails(a, f"ipoibctl {words}", status, message)


def test_bash_completes_commands_options_interfaces_states_and_peers(shared):
    a, b, c = shared(named)
    expected = {
        "": "status peers groups check top ping metrics monitor reset", "-j mo": "monitor",
        "status ": "ib0", "check --skip mode,n": "mode,neighbour-table mode,no-path mode,next-boot",
        "top --lines ": "", "top -l 3 ": "ib0", "ping 2001:db8:": ":3",
        "status ib0 ": "", "status --": "--json --help --version", "peers --re": "--resolve",
        "peers --state conn": "connecting connected", "peers -s no-path,b": "no-path,backing-off",
        "peers --state=d": "datagram", "peers -s datagram i": "ib0",
        "monitor -a 192.": f"{b.ipv4} {ABSENT}", "reset 2001:db8:": ":3",
        f"reset ib0 {guid(c)}": guid(c)}
    lines = a.run(["bash", "-uc", COMPLETE, "-", *(f"ipoibctl {line}" for line in expected)])
    assert dict(zip(expected, lines.stdout.splitlines())) == expected


@second_tier
def test_a_bond_stands_for_its_slaves(fabric):
    a, b = bonded_pair(fabric, "connected")
    a.set("create_child", "0x8001")
    assert [row["ifname"] for row in ask(a, "status", "bond0")] == ["ib0", "ib1"]
    monitor = Monitor(a, "bond0")
    traffic.tcp(a, b, b.ipv4, size=1000)
    assert monitor.wait(state="established", ifname="ib0")["ip_addresses"][0] == b.ipv4
    assert {event["ifname"] for event in monitor.events()} == {"ib0", "ib1"}
    assert guids(a, "bond0", "-a", b.ipv4) == {guid(b)}
    assert [row["ifname"] for row in ask(a, "reset", "bond0", b.ipv4)] == ["ib0"]

    a.down("ib1")
    assert [found["ifname"] for found in a.run("ipoibctl --json check", check=False).json()
            if found["check"] == "carrier"] == ["ib1"]
    a.run("ip link add empty type bond")
    assert_fails(a, "ipoibctl peers empty", 5, "empty: not an interface")
