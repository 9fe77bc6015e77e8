# SPDX-License-Identifier: GPL-2.0
"""A host that is short of memory, and pages that a socket keeps."""

import signal

import pytest

from marks import on
from recovery import Flow, ud_buffers, wait_qps
from tests.bed.vm import Config, Fabric, Guest, traffic, wait_for

# They boot guests of their own, so they run beside a configuration with few tests.
pytestmark = on("7.3")


def available_mib(guest):
    return int(guest.read("/proc/meminfo").split("MemAvailable:")[1].split()[0]) // 1024


@pytest.mark.parametrize("ring, left_mib", [(8192, None), (256, 14)])
def test_ring_grows_only_by_what_the_host_can_spare(ring, left_mib):
    with Guest(Config(memory_mib=400, parallel=False)) as guest:
        fabric = Fabric(guest)
        fabric.use("production")
        a, b = fabric.hosts("ours", "ours")
        a.run("ethtool -G ib0 rx 8")
        b.run(f"ethtool -G ib0 rx {ring}")
        # With this, a ring is to have its whole size at once.
        b.set("cm_transport", "uc")
        flow = Flow(a, b).wait()
        if left_mib:
            guest.run("mount -t tmpfs -o size=100% ballast /mnt; "
                      f"fallocate -l {available_mib(guest) - left_mib}M /mnt/ballast")
        mark = guest.mark()
        a.set_mode("connected")
        flow.wait("rc").finish(lossless=True)
        wait_for(lambda: guest.log(mark, "memory is short"), "the warning")
        guest.run("rm -f /mnt/ballast")
        traffic.tcp(a, b, b.ipv4)
        fabric.reset()


@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_unread_datagram_keeps_the_log_quiet_after_its_connection_is_gone(kernel):
    """The kernel would complain after a minute, which this guest's clock skips."""
    with Guest(Config(kernel=kernel, icount=True)) as guest:
        fabric = Fabric(guest)
        fabric.use("production", recv_queue_size=8)
        a, b = fabric.hosts("ours:connected", "ours")
        fabric.set_parameter("idle_timeout", 1)
        reader = traffic.Endpoint(b, "udp-recv", b.ipv4, timeout=10**6)
        reader.process.signal(signal.SIGSTOP)
        traffic.Endpoint(a, "udp-send", b.ipv4, port=reader.port, count=10, gap_us=100000).wait()
        wait_qps(b, 0)
        wait_for(lambda: b.counters()["posted_receives"] == ud_buffers(b), "the pools to go")
        guest.run("sleep 130")
        assert b.counters()["rc_rx_udp"]
        assert not guest.log(text="stalled pool shutdown")
        fabric.reset()
