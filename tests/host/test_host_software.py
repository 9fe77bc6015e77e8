# SPDX-License-Identifier: GPL-2.0
"""Debian's own programs on top of the driver. The network managers are in test_persistent.py."""

import ipaddress
import re
from contextlib import suppress

from admin import installed
from daemons import addresses, output_on_failure
from marks import on
from tests.bed.vm import traffic, wait_for

pytestmark = on("6.12", full=["6.1", "7.3"])


def test_slaac_makes_addresses_from_the_port_guid(fabric):
    router, host = installed(fabric, up=False, addresses=False)
    router.add_address("2001:db8::1/64")
    router.sysctl("net.ipv6.conf.all.forwarding", 1)
    host.sysctl("net.ipv6.conf.ib0.accept_dad", 1)
    fabric.bring_up(router, host)
    router.write("/run/radvd.conf", """
        interface ib0 { AdvSendAdvert on; MinRtrAdvInterval 3; MaxRtrAdvInterval 4;
                        prefix 2001:db8::/64 {}; };
        """)
    daemon = router.start("radvd -n --logmethod stderr -C /run/radvd.conf -p /run/radvd.pid")
    # RFC 4391, section 8: the GUID with its universal/local bit set.
    identifier = host.adapter.guid | 1 << 57
    local, routable = (str(ipaddress.ip_address(prefix) + identifier)
                       for prefix in ("fe80::", "2001:db8::"))
    # Each address starts DAD after a random delay of its own, so either may pass first.
    with output_on_failure(daemon):
        wait_for(lambda: {local, routable} <= set(addresses(host)), "both to pass DAD", 30)
    assert set(addresses(host)) == {local, routable}
    traffic.tcp(router, host, routable, size=1 << 17)


def connected_pair(fabric):
    return installed(fabric, mode="connected")


def test_arping_gets_an_answer_and_finds_a_duplicate(shared):
    a, b = shared(connected_pair)
    answer = f"from {b.ipv4} [{b.get('address').upper()}]"
    assert f"Unicast reply {answer}" in a.run(f"arping -f -w 30 -I ib0 {b.ipv4}").stdout
    # This also takes an announcement of the new interface for an answer.
    duplicate = a.run(f"arping -D -w 30 -I ib0 {b.ipv4}", check=False)
    assert duplicate.returncode == 1 and answer in duplicate.stdout


def test_tcpdump_decodes_both_directions_and_each_packet_type(shared):
    a, b = shared(connected_pair)
    traffic.join(a, b, "239.1.2.3")
    capture = b.start("tcpdump -i ib0 -Z root -n -e -l -B 32768 --immediate-mode")
    capture.wait_output("listening on ib0")
    a.run("ip neigh flush dev ib0")
    a.ping(b, "-M", "do", size=60000)
    for address in "192.0.2.255", "239.1.2.3":
        a.start(f"ping -b -n -c 1 -I ib0 {address}")
    for pattern in [r" B .*Request who-has 192.0.2.2 tell 192.0.2.1",
                    r" In .*192.0.2.1 > 192.0.2.2: ICMP echo request.* length 60008",
                    r" Out .*192.0.2.2 > 192.0.2.1: ICMP echo reply.* length 60008",
                    r" B .*192.0.2.1 > 192.0.2.255: ICMP echo request",
                    r" M .*192.0.2.1 > 239.1.2.3: ICMP echo request"]:
        with output_on_failure(capture):
            wait_for(lambda: re.search(pattern, capture.stdout), repr(pattern), 30)


def test_netconsole_is_refused_with_a_reason(fabric):
    a, b = installed(fabric, up=False)
    a.run("ip link set ib0 name console netns 1")
    fabric.guest.run("ip link set console up")
    mark = fabric.guest.mark()
    # Later kernels load the module all the same, without that target.
    with suppress(OSError):
        fabric.guest.modprobe("netconsole", netconsole=f"@{a.ipv4}/console,@{b.ipv4}/")
        fabric.guest.rmmod("netconsole")
    assert fabric.guest.log(mark, "console doesn't support polling")
