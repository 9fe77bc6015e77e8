# SPDX-License-Identifier: GPL-2.0
"""Hardware timestamps, which only an accelerated path can take."""

import pytest

from datapath import connect
from marks import on, second_tier, without_providers, without_rdmavt

pytestmark = [without_providers, without_rdmavt]


@on("6.12", "7.3", full=["5.10"])
@pytest.mark.parametrize("driver, mode", [("ours", "connected"),
                                          pytest.param("intree", "datagram", marks=second_tier)])
def test_unicast_packet_that_asks_for_a_hardware_timestamp_gets_one(fabric, driver, mode):
    a, b = fabric.hosts(driver, driver, mode=mode, flavour="mlx5")
    if mode == "connected":
        connect(a, b)
    assert a.run(["txstamps", b.ipv4, "20"]).stdout == "20\n"
