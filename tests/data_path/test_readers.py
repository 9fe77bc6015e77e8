# SPDX-License-Identifier: GPL-2.0
"""A host's stack gets nothing that its own GRO could not have made, whoever reads it there."""

from socket import IPPROTO_TCP, IPPROTO_UDP

import pytest

from datapath import Lan, both_versions, connect, set_queues, stack_counters
from marks import every_kernel, from_the_oldest, on, second_tier, without_providers
from tests.bed.vm import traffic, wait_for
from tests.bed.vm.tunnel import FAR_END, dig

pytestmark = without_providers
SIZE, MTU, PAYLOAD, BURST = 1 << 18, 1500, 1400, 40
DATAGRAMS = [(PAYLOAD + 28, "right")] * (2 * BURST + 1)
both_drivers = pytest.mark.parametrize("driver", ["ours", pytest.param("intree",
                                                                       marks=second_tier)])


class Reader:
    """A running tests/bin/reader."""

    def __init__(self, shell, *arguments):
        self._process = shell.start(["reader", *map(str, arguments)])
        self._process.wait_output("ready")

    def _seen(self, protocol):
        lines = map(str.split, self._process.stdout.split("\n")[:-1])
        return [(int(size), verdict) for size, kind, verdict in lines if int(kind) == protocol]

    def wait(self, size, protocol=IPPROTO_UDP):
        """Until this protocol's packets add up to `size`. Returns their lengths and verdicts."""
        wait_for(lambda: sum(length for length, _ in self._seen(protocol)) >= size,
                 f"{size} bytes of protocol {protocol}")
        return self._seen(protocol)

    def take(self, *what):
        """The same, and then it stops."""
        seen = self.wait(*what)
        self._process.kill()
        return seen


def hosts(fabric, driver, count=2, mtu=MTU):
    made = fabric.hosts(*[driver] * count, mode="connected", mtu=mtu)
    # Else TCP sizes its packets by its rate, and so by the speed of the machine.
    made[0].sysctl("net.ipv4.tcp_min_tso_segs", 16)
    if driver == "ours":
        set_queues(1, *made)
    connect(*made[:2])
    # This one arrives behind the probes, which no reader is to see.
    traffic.udp(*made[:2], made[1].ipv4)
    return made


def datagrams_at(reader, source, address):
    """Two bursts that the socket hands over whole, and one datagram by itself."""
    traffic.Endpoint(source, "udp-send", address, count=2 * BURST, size=PAYLOAD, gso=1,
                     burst=BURST).wait()
    traffic.Endpoint(source, "udp-send", address, count=1, size=PAYLOAD).wait()
    return reader.wait(sum(length for length, _ in DATAGRAMS))


def came_in_super_packets(host):
    return host.driver != "ours" or host.stats()["rx_super_packets"]


@pytest.mark.parametrize("driver", [
    pytest.param("ours", marks=from_the_oldest),
    # Older kernels refuse UDP_SEGMENT on the in-tree driver's connections.
    pytest.param("intree", marks=second_tier)])
def test_packet_and_raw_sockets_get_each_datagram_as_it_was_sent(fabric, driver):
    a, b = hosts(fabric, driver)
    for way in ("packet", "ib0"), ("raw", IPPROTO_UDP):
        assert datagrams_at(Reader(b, *way), a, b.ipv4) == DATAGRAMS
    assert came_in_super_packets(b)


@both_drivers
def test_large_datagram_and_small_segment_have_their_checksums(fabric, driver):
    a, b = hosts(fabric, driver, mtu=65520)
    reader = Reader(b, "packet", "ib0")
    traffic.udp(a, b, b.ipv4, size=30000)
    assert reader.take(30000) == [(30028, "right")]
    reader = Reader(b, "raw", IPPROTO_TCP)
    traffic.tcp(a, b, b.ipv4, 3000)
    assert {verdict for _, verdict in reader.take(3000, IPPROTO_TCP)} == {"right"}


@on("6.12", "7.3")
@both_drivers
def test_xdp_socket_gets_each_datagram_and_segment(fabric, driver):
    a, b = hosts(fabric, driver)
    reader = Reader(b, "xdp", "ib0")
    assert datagrams_at(reader, a, b.ipv4) == DATAGRAMS
    receiver = traffic.Endpoint(b, "tcp-recv", b.ipv4)
    traffic.Endpoint(a, "tcp-send", b.ipv4, port=receiver.port)
    assert set(reader.take(5 * MTU, IPPROTO_TCP)) == {(MTU, "right")}
    assert came_in_super_packets(b)


@second_tier
@both_drivers
def test_netfilter_queue_gets_each_datagram(fabric, driver):
    a, b = hosts(fabric, driver)
    for module in "nf_tables", "nft_queue", "nfnetlink_queue":
        fabric.guest.modprobe(module)
    b.run("nft -f -", stdin="table ip t { chain c { type filter hook input priority 0; "
                            "meta l4proto udp queue num 3; }; }\n")
    assert datagrams_at(Reader(b, "nfqueue", 3), a, b.ipv4) == DATAGRAMS


@second_tier
@both_drivers
def test_program_behind_a_tun_device_gets_each_datagram(fabric, driver):
    a, b = hosts(fabric, driver)
    fabric.guest.modprobe("tun")
    reader = Reader(b, "tun", "tun0")
    b.up("tun0")
    b.add_address("203.0.113.1/24", "tun0")
    b.sysctl("net.ipv4.ip_forward", 1)
    a.run(f"ip route add {FAR_END[4]} via {b.ipv4}")
    assert datagrams_at(reader, a, FAR_END[4]) == DATAGRAMS


@second_tier
@both_drivers
def test_filters_of_tc_and_bpf_see_no_packet_above_the_limit(fabric, driver):
    a, b = hosts(fabric, driver)
    for module in "sch_ingress", "cls_bpf", "cls_matchall", "act_gact", "act_police":
        fabric.guest.modprobe(module)
    longer = f"4,128 0 0 0,37 0 1 {MTU + 24},6 0 0 4294967295,6 0 0 0"
    b.run("ethtool -K ib0 gro off; tc qdisc add dev ib0 ingress && "
          f"tc filter add dev ib0 ingress pref 1 bpf bytecode '{longer}' action drop && "
          "tc filter add dev ib0 ingress pref 2 matchall "
          f"action police rate 30gbit burst 50m mtu {MTU + 24} drop")
    traffic.tcp(a, b, b.ipv4, SIZE)
    traffic.udp(a, b, b.ipv4, count=BURST, size=PAYLOAD, gso=1, burst=BURST)
    ingress, = b.run("tc -json -s qdisc show dev ib0 ingress").json()
    assert ingress["packets"] > SIZE // MTU and not ingress["drops"]
    assert came_in_super_packets(b)


@second_tier
@both_drivers
def test_ipsec_gateway_and_endpoint_carry_everything(fabric, driver):
    """The Ethernet's host is reached through a tunnel from `b`, and `b` in transport mode."""
    a, b = hosts(fabric, driver)
    lan = Lan(fabric, b, a, mtu=2000)
    for module in "xfrm_user", "esp4", "authenc", "crypto_null":
        fabric.guest.modprobe(module)

    def protect(ends, source, destination, mode, selector):
        pair = f"src {source} dst {destination} proto esp"
        for end, direction in zip(ends, ("out", "in")):
            end.run(f"ip xfrm state add {pair} spi 7 mode {mode} enc cipher_null '' "
                    f"auth digest_null '' && ip xfrm policy add {selector} dir {direction} "
                    f"tmpl {pair} mode {mode}")

    far = lan.address(4)
    protect((b, lan.shell), "198.51.100.1", far, "tunnel", f"src {a.ipv4} dst {far}")
    protect((a, b), a.ipv4, b.ipv4, "transport", f"src {a.ipv4} dst {b.ipv4}")
    for sink, address in (lan.shell, far), (b, b.ipv4):
        stack = stack_counters(sink)
        traffic.tcp(a, sink, address, SIZE)
        # The kernel refuses UDP_SEGMENT on a route that it must encrypt for itself.
        traffic.udp(a, sink, address, count=BURST, size=1300, gso=int(sink is not b), burst=BURST)
        assert not any(count for name, count in stack.delta().items() if "CsumErrors" in name)
    assert came_in_super_packets(b)


@every_kernel
@both_drivers
def test_gro_settings_hold_at_once_for_what_is_on_its_way(fabric, driver):
    a, b = hosts(fabric, driver)
    stream = traffic.Stream(a, b, b.ipv4, gap_us=20000)

    def packets():
        return Reader(b, "packet", "ib0").take(SIZE // 2, IPPROTO_TCP)

    assert driver == "intree" or max(packets())[0] > 16 * PAYLOAD
    b.set_offload_sizes(gso=65536, gro=8000)
    assert max(packets())[0] < 8000
    b.run("ethtool -K ib0 gro off")
    seen = packets()
    assert max(seen)[0] == MTU and {verdict for _, verdict in seen} == {"right"}
    stream.finish()
    assert driver == "intree" or b.stats()["cm_established"] == 1


def test_first_packets_of_a_connection_keep_to_the_settings_too(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected", mtu=65520)
    b.run("ethtool -K ib0 gro off")
    reader = Reader(b, "packet", "ib0")
    # These are too large for UD, so they wait for the connection.
    traffic.Endpoint(a, "udp-send", b.ipv4, count=5, size=9000, gso=1, burst=5, df="do").wait()
    assert reader.take(5 * 9000) == [(9028, "right")] * 5
    assert came_in_super_packets(b)


@every_kernel
@both_drivers
@pytest.mark.parametrize("kind, port", [("vxlan", 4789),
                                        pytest.param("geneve", 6081, marks=second_tier)])
def test_program_on_a_tunnels_port_gets_each_datagram_as_it_was_sent(fabric, driver, kind, port):
    a, b, c = hosts(fabric, driver, 3)
    dig(kind, (a, c), (a.ipv4, c.ipv4), PAYLOAD, relay=b.ipv4)
    reader, stack = Reader(b, "relay", port, a.ipv4, c.ipv4), stack_counters(c)
    traffic.tcp(a, c, FAR_END[4], SIZE)
    assert max(reader.take(SIZE))[0] == PAYLOAD + 22
    assert not stack.delta()["TcpInCsumErrors"] and came_in_super_packets(b)


@from_the_oldest
@pytest.mark.parametrize("kind", ["vxlan", pytest.param("geneve", marks=second_tier)])
def test_tunnel_that_ends_in_the_kernel_gets_whole_super_packets(fabric, kind):
    a, b = hosts(fabric, "ours")
    for version in both_versions:
        dig(kind, (a, b), (a.address(version), b.address(version)), PAYLOAD)
        traffic.tcp(a, b, FAR_END[4], SIZE)
        for end in a, b:
            end.run("ip link del tun0")
    assert came_in_super_packets(b) and not b.stats()["rx_segmented"]


@on("6.12", "5.10", "7.3")
def test_socket_that_asks_for_gro_gets_whole_super_packets(fabric):
    a, b = hosts(fabric, "ours")
    for version in both_versions:
        reader = Reader(b, "gro", 7000)
        traffic.Endpoint(a, "udp-send", b.address(version), port=7000, count=BURST, size=PAYLOAD,
                         gso=1, burst=BURST).wait()
        assert reader.take(PAYLOAD) == [(BURST * PAYLOAD, "unread")]
    assert came_in_super_packets(b) and not b.stats()["rx_segmented"]
