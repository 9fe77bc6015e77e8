# SPDX-License-Identifier: GPL-2.0
"""The runner itself: other tests pass only as truly as it notices failures."""

import errno
import time

import pytest

from marks import everywhere, second_tier, stock_kernels
from tests.bed.vm import CommandFailed, Guest, GuestLost, KernelReport, traffic, wait_for


@everywhere
def test_guest_runs_the_kernel_it_was_asked_for(guest):
    assert guest.run("uname -r").stdout.strip() == guest.kernel.release
    assert guest.kernel.release.startswith(guest.config.kernel.replace("debug", "6.12") + ".")


def test_guest_clock_runs_at_the_hosts_rate(guest):
    def reading():
        return time.monotonic(), float(guest.read("/proc/uptime").split()[0]), time.monotonic()

    first = reading()
    guest.run("sleep 0.5")
    last = reading()
    assert 0.9 * (last[0] - first[2]) < last[1] - first[1] < 1.1 * (last[2] - first[0])


def test_commands_and_files_report_their_errors(guest):
    result = guest.run("cat; echo no >&2; exit 3", stdin="yes", check=False)
    assert (result.returncode, result.stdout, result.stderr) == (3, "yes", "no\n")
    with pytest.raises(CommandFailed, match="No such file"):
        guest.run("no-such-program")
    with pytest.raises(TimeoutError):
        guest.run("sleep 1000", timeout=0.1)
    with pytest.raises(OSError) as error:
        guest.write("/sys/class/net/lo/mtu", "large")
    assert error.value.errno == errno.EINVAL


@pytest.mark.parametrize("line", ["WARNING: CPU: 0 PID: 1", "BUG: KASAN: use-after-free",
                                  "ibsim: violation: leak"])
def test_kernel_report_is_noticed(guest, line):
    guest.write("/dev/kmsg", line + "\n")
    with pytest.raises(KernelReport, match=line):
        guest.check()


@second_tier
def test_dead_guest_is_noticed():
    with pytest.raises(GuestLost, match="Kernel panic"), Guest() as doomed:
        doomed.write("/proc/sysrq-trigger", "c")


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_traffic_notices_wrong_bytes(guest, protocol):
    guest.run("ip link set lo up")
    amount = {"bytes": 100000} if protocol == "tcp" else {"count": 3}
    for seed, damaged in ((1, False), (2, True)):
        receiver = traffic.Endpoint(guest, f"{protocol}-recv", seed=1, **amount)
        traffic.Endpoint(guest, f"{protocol}-send", "::1", port=receiver.port, seed=seed,
                         **amount).wait()
        assert bool(receiver.wait(check=not damaged).corrupt) == damaged


@stock_kernels
def test_fabric_is_reusable_after_a_reset(fabric):
    for _ in range(2):
        a, b = fabric.hosts("intree", "intree")
        before = b.counters()
        a.ping(b, count=3)
        assert before.delta()["ud_rx_icmp"] >= 3
        fabric.reset()
        assert fabric.guest.glob("/sys/class/infiniband/*") == ["/sys/class/infiniband/sim0"]
        assert not fabric.guest.glob("/run/netns/*")


def test_only_the_drivers_that_the_hosts_need_are_loaded(fabric):
    for driver in "ours", "intree", "ours":
        fabric.hosts(driver, up=False)
        assert fabric.guest.loaded("ipoib_ng") == (driver == "ours")
        assert fabric.guest.loaded("ib_ipoib") == (driver == "intree")
        fabric.reset()


def two_hosts(fabric, mode):
    return fabric.hosts("intree", "intree", mode=mode)


def test_shared_fabric_is_rebuilt_only_for_other_arguments(shared):
    first = shared(two_hosts, "datagram")
    assert shared(two_hosts, "datagram") is first
    assert shared(two_hosts, "connected")[0].get("mode") == "connected"
    assert not first[0].adapter.plugged


@second_tier
def test_second_subnet_manager_takes_over(fabric):
    a, b = fabric.hosts("intree", "intree")
    second = fabric.second_sm()
    fabric.sm.stop()
    second.wait_master()
    wait_for(lambda: a.ping(b, wait=1, check=False).returncode == 0, "a reply")
    assert int(a.read(f"{a.adapter.port}/sm_lid"), 16) == second.adapter.lid
