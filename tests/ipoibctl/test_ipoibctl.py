# SPDX-License-Identifier: GPL-2.0
"""ipoibctl, its manual, and the tracepoints."""

import re

from ctl import MANUAL, ask, assert_fails, guid, peer, table, tags, wait_peer
from marks import checked_in_full, on
from tests.bed.vm import traffic, wait_for
from tests.bed.vm.opensm import default_partition

TRACING = "/sys/kernel/tracing"
GROUP, GROUP_MGID = "233.252.0.1", "ff12:401b:ffff::9fc:1"
BROADCAST_MGID = "ff12:401b:ffff::ffff:ffff"


def block(shell, dev="ib0"):
    title, *lines = shell.run(["ipoibctl", "status", dev]).stdout.splitlines()
    assert title == dev
    return {line[:16].strip(): line[16:] for line in lines}


def trio(fabric):
    a, b, c = fabric.hosts("ours:connected", "ours:connected", "intree:datagram")
    # Without the RC flag in its address, and with no ARP to correct that, a peer takes datagrams.
    for host, other in ((a, c), (c, a)):
        host.run(f"ip neigh add {other.ipv4} lladdr 00{other.get('address')[2:]} dev ib0")
    traffic.tcp(a, b, b.ipv4, size=1000)
    wait_peer(a, b, state="connected")
    traffic.tcp(a, b, b.ipv4, size=200_000)
    traffic.tcp(a, c, c.ipv4, size=20_000)
    return a, b, c


def test_status_describes_the_interface(shared):
    a, _, _ = shared(trio)
    (status,) = ask(a, "status")
    assert status.items() >= {
        "ifname": "ib0", "ifindex": int(a.get("ifindex")), "address": a.get("address"),
        "carrier": True, "state": "up", "device": a.adapter.name, "port": 1, "lid": a.adapter.lid,
        "pkey": "0xffff", "mode": "connected", "cm_transport": "rc", "mtu": 65520, "ud_mtu": 2044,
        "max_mtu": 65520, "peers": 2, "last_error": None, "guid": guid(a),
        "driver_version": a.read("/sys/module/ipoib_ng/version")}.items()
    assert status["connections"] >= 1 and status["groups"] >= 1
    assert block(a).items() >= {
        "carrier": "yes", "mode": "connected", "MTU": "65520", "datagram MTU": "2044",
        "P_Key": "0xffff", "address": a.get("address"), "last error": "-"}.items()


@on("6.12", "6.1", "7.3")
def test_peers_shows_transport_capabilities_and_traffic(shared):
    a, b, c = shared(trio)
    connected, plain = peer(a, b), peer(a, c)
    assert connected.items() >= {"address": b.get("address"), "lid": b.adapter.lid, "mtu": 65520,
                                 "state": "connected", "transport": "rc"}.items()
    assert {"two-way", "csum", "gso"} <= set(connected["capabilities"])
    assert 200_000 < connected["tx_bytes"] < 2_000_000
    assert 0 < connected["rx_bytes"] < 100_000 < peer(b, a)["rx_bytes"]
    qps = a.guest.read(f"{a.adapter.debugfs}/qps")
    established = [row for row in connected["connections"] if row["state"] == "established"]
    assert established
    for connection in established:
        assert re.search(rf"qpn={connection['local_qpn']} type=rc", qps, re.IGNORECASE)
    assert plain.items() >= {"state": "datagram", "transport": "ud", "mtu": 2044, "rx_bytes": 0,
                             "capabilities": [], "connections": [], "last_error": None}.items()
    assert 20_000 < plain["tx_bytes"] < 200_000

    rows = {row["GUID"]: row for row in table(a, "peers")}
    assert rows[guid(b)].items() >= {"STATE": "connected", "VIA": "rc", "MTU": "65520",
                                     "CAPABILITIES": ",".join(connected["capabilities"])}.items()
    assert rows[guid(c)].items() >= {"VIA": "ud", "CONNS": "0", "CAPABILITIES": "-",
                                     "QPN": str(int(c.get("address")[3:11].replace(":", ""), 16)),
                                     "LID": str(c.adapter.lid), "LAST-ERROR": "-"}.items()


def test_groups_shows_full_and_send_only_members(shared):
    a, b, _ = shared(trio)
    traffic.join(a, b, GROUP)
    sender, member = ({row["mgid"]: row for row in ask(host, "groups")} for host in (a, b))
    assert sender[BROADCAST_MGID]["address"] == a.get("broadcast")
    assert member[GROUP_MGID].items() >= {"state": "joined", "membership": "full"}.items()
    assert sender[GROUP_MGID]["membership"] == "send-only"
    assert sender[GROUP_MGID]["tx_bytes"] > sender[GROUP_MGID]["tx_packets"] > 0
    assert sender[GROUP_MGID]["mlid"] == member[GROUP_MGID]["mlid"] > 0xc000
    rows = {row["MGID"]: row for row in table(b, "groups")}
    assert rows[GROUP_MGID].items() >= {"DEV": "ib0", "STATE": "joined", "MEMBERSHIP": "full",
                                        "MLID": str(member[GROUP_MGID]["mlid"])}.items()


def test_the_manual_has_every_key(shared):
    a, b, _ = shared(trio)
    connected = peer(a, b)
    keys = {*ask(a, "status")[0], *ask(a, "groups")[0], *connected, *connected["connections"][0]}
    keys |= set(re.findall(r'{ "(\w+)",', MANUAL.with_name("fields.c").read_text()))
    assert keys <= tags(MANUAL.read_text())


def test_errors_name_their_cause(shared):
    a, _, c = shared(trio)
    for command, status, message in (
            ("ipoibctl", 2, "a command is needed"),
            ("ipoibctl stats", 2, "unknown command 'stats'"),
            ("ipoibctl --yaml status", 2, "unrecognized option '--yaml'"),
            ("ipoibctl peers ib0 ib1", 2, "unexpected argument 'ib1'"),
            ("ipoibctl peers ib7 --json", 4, "ib7: no such interface"),
            ("ipoibctl status " + "x" * 40, 4, "no such interface"),
            ("ipoibctl groups lo", 5, "lo: not an interface of this IPoIB driver"),
            ("ipoibctl status > /dev/full", 1, "No space left")):
        assert_fails(a, command, status, message)
    assert c.run("ipoibctl status ib0", check=False).returncode == 5
    assert a.run("ipoibctl --help").stdout.startswith("Usage: ipoibctl")
    assert a.run("ipoibctl --version").stdout.startswith("ipoibctl ")


def test_it_says_when_the_driver_is_not_loaded(fabric):
    for drivers, message in (("none", "is not loaded\n"), ("intree", "the kernel's own\n")):
        fabric.use(drivers)
        result = fabric.guest.run("ipoibctl status", check=False)
        assert result.returncode == 3 and result.stderr.endswith(message), result


def test_each_namespace_sees_its_own_interfaces_whatever_their_names(fabric):
    (a,) = fabric.hosts("ours", up=False)
    other = fabric.namespace("other")
    assert ask(other, "status") == ask(other, "peers") == []
    a.set("create_child", "0x8001")
    assert sorted(row["ifname"] for row in ask(a, "status")) == ["ib0", "ib0.8001"]
    assert [row["pkey"] for row in ask(a, "status", "ib0.8001")] == ["0x8001"]

    other.take(a, "ib0.8001", "child")
    other.run(r"""ip link set child name "$(printf 'a\042\134\033\303\251\377\355\260\200')" """)
    assert [row["ifname"] for row in ask(a, "status")] == ["ib0"]
    assert [row["ifname"] for row in ask(other, "status")] == ['a"\\\x1b\xe9' + "\ufffd" * 4]
    assert other.run("ipoibctl status").stdout.startswith('a"\\???????\n')


def test_status_shows_each_state_in_the_manual_and_says_why(fabric):
    fabric.subnet(default_partition() + "NoGroup=0x0002 : ALL=full;\n"
                  "Wide=0x0003, ipoib, mtu=5 : ALL=full;\n"
                  "Fast=0x0004, ipoib, rate=16 : ALL=full;\n"
                  "Closed=0x0005, ipoib, mtu=4 : SELF=full;\n")
    (a,) = fabric.hosts("ours")
    seen = {ask(a, "status")[0]["state"]}

    def reopened(dev):
        """An interface is "joining" for a few seconds only, so each look needs a fresh start."""
        a.down(dev)
        a.up(dev)
        return block(a, dev)

    def expect(state, words, dev="ib0", look=lambda dev: block(a, dev)):
        shown = wait_for(lambda: (shown := look(dev))["state"] == state and shown,
                         f"{dev} to be {state}")
        assert shown["carrier"] == "no" and words in shown["reason"]
        seen.add(state)

    children = {"8001": ("no-pkey", "P_Key"), "8002": ("no-broadcast-group", "does not exist"),
                "8003": ("mtu-mismatch", "MTU"), "8004": ("rate-mismatch", "rate"),
                "8005": ("join-refused", "refuses")}
    for pkey in children:
        a.set("create_child", f"0x{pkey}")
        a.up(f"ib0.{pkey}")
    for pkey, why in children.items():
        if pkey == "8005":
            # Behind the subnet manager's back.
            a.adapter.fault("pkey", "31 0x8005")
        expect(*why, f"ib0.{pkey}")
    assert ask(a, "groups", "ib0.8002")[0]["last_error"].startswith("join: ")
    for pkey in children:
        a.set("delete_child", f"0x{pkey}")

    for fault, *why in (("fail_modify_qp", "no-resources", "resources"),
                        ("drop_sa_request", "joining", "joining"),
                        ("fail_query_port", "adapter-failed", "adapter")):
        a.down()
        a.adapter.fault(fault, "all")
        expect(*why, look=reopened)
        a.adapter.fault(fault, 0)

    address = a.get("address")
    a.run(f"ip link set ib0 address {address[:-2]}99")
    expect("no-gid", "GUID")
    a.run(f"ip link set ib0 address {address}")

    fabric.sm.stop()
    a.adapter.fault("link", "down")
    expect("port-down", "no link")
    a.adapter.fault("link", "up")
    expect("no-sm", "no subnet manager")
    a.down()
    expect("admin-down", "is down")
    assert seen == tags(MANUAL.read_text().partition(".SH INTERFACE STATES")[2].partition(".SH")[0])


def test_peers_shows_the_last_error(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    for host in (a, b):
        host.adapter.fault("reject_req", "all")
    traffic.tcp(a, b, b.ipv4, size=1000)
    refused = wait_peer(a, b, state="backing-off", transport="ud")
    assert "reject" in refused["last_error"]
    assert table(a, "peers")[0]["LAST-ERROR"] == refused["last_error"]


@checked_in_full
def test_a_long_dump_has_each_peer_once(fabric):
    """A part of a dump holds at most 32 KiB, which is fewer than 200 peers."""
    a, b = fabric.hosts("ours", "ours")
    qpns = range(0x1000, 0x1000 + 400)
    addresses = {f"2001:db8::1:{qpn:x}": f"00:00:{qpn >> 8:02x}:{qpn & 255:02x}" +
                 b.get("address")[11:] for qpn in qpns}
    a.run("ip -batch -", stdin="".join(f"neigh add {ip} lladdr {address} dev ib0\n"
                                       for ip, address in addresses.items()))
    a.run(["bash", "-c", 'for ip; do echo > "/dev/udp/$ip/9"; done', "-", *addresses])
    wait_for(lambda: ask(a, "status")[0]["peers"] >= len(qpns), "the peers")
    rows = sorted((row["qpn"], row["ip_addresses"]) for row in ask(a, "peers", "--ip"))
    assert [row for row in rows if row[0] in qpns] == [(qpn, [ip])
                                                       for qpn, ip in zip(qpns, addresses)]


@on("6.12", "6.1", "7.3")
def test_tracepoints_show_connection_states_and_drops(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    fabric.guest.write(f"{TRACING}/trace", "\n")
    fabric.override(f"{TRACING}/events/ipoib/enable", 1)
    a.ping(b, "-M", "do", size=30000)
    nobody = "00:00:00:99:fe:80" + ":00" * 13 + ":99"
    a.run(f"ip neigh add 192.0.2.99 lladdr {nobody} dev ib0")
    a.ping("192.0.2.99", size=100, wait=0.1, check=False)

    peers = "|".join(host.get("address").replace(":", "")[2:] for host in (a, b))
    for event in (rf"ipoib_conn_state: dev=ib0 peer=..({peers}) queue=\d from=new to=req-sent",
                  r"ipoib_conn_state: .* from=req-sent to=established",
                  r"ipoib_drop: dev=ib0 reason=tx_drop_no_path len=1\d\d"):
        wait_for(lambda: re.search(event, fabric.guest.read(f"{TRACING}/trace")), event)
