# SPDX-License-Identifier: GPL-2.0
"""Receive pages are reused and given back: by page_pool, and on older kernels by our own pool."""

import re
import signal
from collections import Counter

import pytest

from marks import on, second_tier
from recovery import Flow, wait_count
from tests.bed.bench import memory
from tests.bed.vm import Config, Fabric, Guest, traffic, wait_for

pytestmark = on("5.10", full=["6.12"])
KEPT = 10
LARGE_PAGE = 32768
TRACING = "/sys/kernel/tracing"


@pytest.mark.parametrize("mode, transport, size", [("connected", "rc", 12000),
                                                   ("datagram", "ud", 1900)])
def test_what_a_socket_keeps_outlasts_other_traffic_and_the_module(fabric, mode, transport, size):
    fabric.use("production")
    a, b = fabric.hosts("ours", "ours", mode=mode)
    Flow(a, b).wait(transport).finish()
    reader = traffic.Endpoint(b, "udp-recv", b.ipv4, count=KEPT, timeout=600)
    reader.process.signal(signal.SIGSTOP)
    before = b.counters()
    traffic.Endpoint(a, "udp-send", b.ipv4, port=reader.port, count=KEPT, size=size,
                     gap_us=20000).wait()
    wait_count(before, f"{transport}_rx_udp", KEPT)
    traffic.tcp(a, b, b.ipv4, 4 << 20)
    fabric.use("none")
    reader.process.signal(signal.SIGCONT)
    assert reader.wait().packets == KEPT


@pytest.fixture
def counted_fabric():
    """Pools let go of pages when traffic is slow, so the clock counts instructions."""
    with Guest(Config(kernel="5.10", icount=True, iommu=True)) as guest:
        yield Fabric(guest)


@on("5.10")
def test_own_pool_reuses_its_pages_and_gives_them_back_after_a_burst(counted_fabric):
    fabric, guest = counted_fabric, counted_fabric.guest
    alone, _, after_a_burst, alone_again = memory.receive_kib(fabric, "ours")
    assert after_a_burst - alone < memory.MOST_KIB and alone_again < 2048

    # Only the receiver's adapter is behind the IOMMU.
    fabric.use("production", recv_queue_size=16)
    b, = fabric.hosts("ours:connected")
    a, = fabric.hosts("ours:connected", flavour="hfi")
    guest.write(f"{TRACING}/events/intel_iommu/map_single/filter", f"size == {LARGE_PAGE}")
    guest.write(f"{TRACING}/events/intel_iommu/map_single/enable", 1)
    traffic.tcp(a, b, b.ipv4, 1024 * LARGE_PAGE)
    assert 16 < guest.read(f"{TRACING}/trace").count("map_single:") < 512
    fabric.reset()


@second_tier
@on("6.12", "6.1")
def test_no_page_stays_mapped_for_an_adapter_that_has_gone(harness):
    """Unmapping it later, when a socket lets go of it, would use a device that is no more."""
    with Guest(Config(kernel=harness.config.kernel, icount=True, iommu=True)) as guest:
        fabric = Fabric(guest)
        for event in "map", "unmap":
            guest.write(f"{TRACING}/events/iommu/{event}/enable", 1)
        # Only the receiver's adapter is behind the IOMMU.
        b, = fabric.hosts("ours", flavour="mlx")
        a, = fabric.hosts("ours", flavour="hfi")
        # The counted clock races while the guest is idle.
        reader = traffic.Endpoint(b, "udp-recv", b.ipv4, count=1, timeout=10 ** 6)
        reader.process.signal(signal.SIGSTOP)
        traffic.Endpoint(a, "udp-send", b.ipv4, port=reader.port, count=1, size=1900).wait()
        wait_for(lambda: b.counters()["ud_rx_udp"], "the datagram")
        b.adapter.unplug()

        mapped = Counter()
        for event, size in re.findall(r" (map|unmap): .* size=(\d+)",
                                      guest.read(f"{TRACING}/trace")):
            mapped[event] += int(size)
        assert mapped["map"] == mapped["unmap"] > 0
        # The subnet manager's adapter borrows the same PCI function.
        fabric.sm.stop()
        fabric.sm.adapter.unplug()
        function, = (path for path in guest.glob("/sys/bus/pci/devices/*")
                     if guest.read(f"{path}/vendor") == "0x1b36")
        guest.write(f"{function}/remove", 1)
        reader.process.signal(signal.SIGCONT)
        assert reader.wait().packets == 1
        guest.run("sleep 3")
        fabric.reset()
