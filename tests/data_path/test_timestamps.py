# SPDX-License-Identifier: GPL-2.0
"""Hardware timestamps, which only an accelerated path can take."""

import pytest

from datapath import connect
from marks import on, second_tier, stock_kernels, without_providers, without_rdmavt

pytestmark = [without_providers, without_rdmavt]


@on("6.12", "7.3", full=["5.10"])
@pytest.mark.parametrize("driver, mode", [("ours", "connected"),
                                          pytest.param("intree", "datagram", marks=second_tier)])
def test_unicast_packet_that_asks_for_a_hardware_timestamp_gets_one(fabric, driver, mode):
    a, b = fabric.hosts(driver, driver, mode=mode, flavour="mlx5")
    if mode == "connected":
        connect(a, b)
    assert a.run(["txstamps", b.ipv4, "20"]).stdout == "20\n"


STAMPS = """
import ctypes, fcntl, select, socket, struct, sys
SIOCSHWTSTAMP, SIOCGHWTSTAMP, SO_TIMESTAMPING, TX_RX_RAW, PTP_V2_EVENT = 0x89b0, 0x89b1, 37, 69, 12
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP)
for request, values in (SIOCSHWTSTAMP, (0, 1, PTP_V2_EVENT)), (SIOCGHWTSTAMP, (0, 0, 0)):
    config = (ctypes.c_int * 3)(*values)
    fcntl.ioctl(s, request, struct.pack("16sP16x", b"ib0", ctypes.addressof(config)))
print(*config)
s.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPING, TX_RX_RAW)
s.sendto(bytes([8]) + bytes(7), (sys.argv[1], 0))
for flags in 0, socket.MSG_ERRQUEUE:
    select.select([s], [], [])
    print(*(struct.unpack("6q", data)[4] > 0 for _, kind, data in s.recvmsg(99, 999, flags)[1]
            if kind == SO_TIMESTAMPING))
"""


@second_tier
@stock_kernels
@pytest.mark.parametrize("driver", ["intree", "ours"])
def test_mlx5_stamps_packets(fabric, driver):
    a, b = fabric.hosts(driver, "intree", flavour="mlx5")
    a.ping(b)
    assert "hardware-receive" in a.run("ethtool -T ib0").stdout
    a.sysctl("net.ipv4.ping_group_range", "0 0")
    printed = a.run(["/usr/bin/python3", "-ISc", STAMPS, b.ipv4]).stdout
    assert printed.splitlines() == ["0 1 1", "True", "True"]
