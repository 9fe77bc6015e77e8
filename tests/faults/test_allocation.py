# SPDX-License-Identifier: GPL-2.0
"""Allocations that fail: each in turn on the control paths, and at random under traffic."""

import errno
import functools
import re
import signal

import pytest

from marks import checked, on, without_providers
from recovery import Flow, build, introduce, restart, wait_count
from tests.bed.vm import traffic, wait_for

pytestmark = checked
in_full = on(full=["debug"])

# How many frames below the injector the driver may be. The first reaches the driver's own
# allocations and those of the helpers it calls, the second whatever it causes.
NEAR, FAR = 8, 32
PLENTY = 1 << 30
CHILD = "ib0.8042"
TRACING = "/sys/kernel/debug/tracing"


def text_range(guest, module):
    start = int(guest.read(f"/sys/module/{module}/sections/.text"), 16)
    symbols = guest.run(["grep", "-i", rf" t .*\[{module}\]$", "/proc/kallsyms"]).stdout
    return start, max(int(line.split()[0], 16) for line in symbols.splitlines()) + 4096


class Injector:
    """failslab or fail_page_alloc, for the driver's allocations and not the adapter's."""

    def __init__(self, fabric, name, depth, spared=None, **settings):
        self.guest, self.directory = fabric.guest, f"/sys/kernel/debug/{name}"
        for kind, (start, end) in (("require", text_range(self.guest, fabric.module)),
                                   ("reject", spared or text_range(self.guest, "ibsim"))):
            settings |= {f"{kind}-start": hex(start), f"{kind}-end": hex(end)}
        if name == "fail_page_alloc":
            settings.setdefault("min-order", 0)
        settings |= {"stacktrace-depth": depth, "ignore-gfp-wait": "N", "verbose": 0,
                     "interval": 1, "probability": 0}
        for setting, value in settings.items():
            fabric.override(f"{self.directory}/{setting}", value)

    def start(self, percent=100, times=PLENTY, interval=1):
        self._times = times
        for setting, value in ("times", times), ("interval", interval), ("probability", percent):
            self.guest.write(f"{self.directory}/{setting}", value)

    def failures(self):
        return self._times - int(self.guest.read(f"{self.directory}/times"))

    def stop(self):
        """Returns how many allocations failed."""
        self.guest.write(f"{self.directory}/probability", 0)
        return self.failures()


@pytest.fixture
def failed_site(fabric):
    """A function that names the slab allocation which has failed since its last call.

    The name is the stack, down to the driver's outermost frame. Pages leave no trace: it is ().
    """
    guest = fabric.guest
    triggers = [f"{TRACING}/events/kmem/{name}/trigger" for name in ("kmalloc", "kmem_cache_alloc")]

    def site():
        frames = re.findall(r"=> (.*)", guest.read(f"{TRACING}/trace"))
        guest.write(f"{TRACING}/trace", "")
        while frames and not frames[-1].endswith(f"[{fabric.module}]"):
            frames.pop()
        return tuple(frames)

    fabric.override(f"{TRACING}/options/sym-offset", 1)
    guest.write(f"{TRACING}/trace", "")
    for trigger in triggers:
        guest.write(trigger, "stacktrace if ptr == 0")
    yield site
    for trigger in triggers:
        guest.write(trigger, "!stacktrace")


def last_round(attempt, nth, body):
    """The nth allocation repeats the first of a loop's `body`. Search for the last that does."""
    sites, step = set(body) - {()}, len(body)
    while attempt(nth + step) in sites:
        nth += step
        step *= 2
    while (step := step // 2) >= len(body):
        if attempt(nth + step) in sites:
            nth += step
    return nth


def sweep(attempt):
    """Fail each allocation in turn until none is left, but only a few rounds of any loop.

    attempt(nth) returns the site that failed, or None if there was no nth allocation.
    """
    attempt = functools.cache(attempt)
    sites, latest, nth = [], {}, 1
    while (site := attempt(nth)) is not None:
        if site and site in latest:
            nth = last_round(attempt, nth, sites[latest[site]:])
        latest[site] = len(sites)
        sites.append(site)
        nth += 1
    assert any(sites), "no slab allocation was seen to fail"


def fail_nth(host, nth, *action):
    """The action's errno with its nth allocation failing, or None if it has no such allocation."""
    outcome = host.run(["fail-nth", nth, *action]).json()
    assert outcome["reached"] or not outcome["errno"]
    return outcome["errno"] if outcome["reached"] else None


def shrink_rings(*hosts):
    """Every buffer of a ring comes from the same site."""
    for host in hosts:
        host.run("ethtool -G ib0 rx 2")


def test_creating_an_interface_fails_cleanly_at_each_allocation(fabric):
    a, = build(fabric, "ours")
    Injector(fabric, "failslab", NEAR)
    Injector(fabric, "fail_page_alloc", NEAR)
    # With this delay, faults_fired counts the QPs that the adapter makes.
    a.adapter.fault("delay_create_qp", 1)
    before = latest = a.counters()
    outcomes = []
    while (error := fail_nth(a, len(outcomes) + 1, "write", "/sys/class/net/ib0/create_child",
                             "0x8042")) is not None:
        assert error in (0, errno.ENOMEM)
        assert a.exists(f"/sys/class/net/{CHILD}") == (not error)
        if not error:
            a.set("delete_child", "0x8042")
        # A provider frees its QP in the destructor, which delete_child does not wait for.
        wait_for(lambda: not any(before.delta()[f"live_{kind}"] for kind in ("pd", "cq", "qp_ud")),
                 "the child's objects to go")
        outcomes.append((error, "with a QP" if latest.delta()["faults_fired"] else "without a QP"))
        latest = a.counters()
    assert a.exists(f"/sys/class/net/{CHILD}")
    assert {(errno.ENOMEM, "without a QP"), (errno.ENOMEM, "with a QP")} <= set(outcomes)


def test_opening_recovers_from_each_allocation(fabric, failed_site):
    a, b = build(fabric, "ours", "ours:datagram")
    shrink_rings(a)
    Injector(fabric, "failslab", NEAR)
    Injector(fabric, "fail_page_alloc", NEAR)
    flow, since, recovered = Flow(b, a).wait(), fabric.guest.mark(), set()

    def attempt(nth):
        a.down()
        error = fail_nth(a, nth, "up", "ib0")
        assert not error
        site = None if error is None else failed_site()
        if not site or site not in recovered:
            a.wait_carrier()
            flow.wait(count=1)
            recovered.add(site)
        return site

    sweep(attempt)
    assert fabric.guest.log(since, "no carrier: out of memory")
    flow.wait().finish()


@in_full
def test_connecting_recovers_from_each_allocation(fabric, failed_site):
    """The driver's work items are out of fail-nth's reach, so the injector itself counts."""
    a, b = build(fabric, "ours", "ours:datagram")
    shrink_rings(a, b)
    slab = Injector(fabric, "failslab", NEAR - 3)
    flow, stats = Flow(a, b).wait("rc"), [a.stats(), b.stats()]
    # The kernel fails when its count of candidates since boot is a multiple of the interval.
    # It counts only with an interval above 1, which no other test sets.
    counted = 1

    def reconnect():
        a.down()
        a.up()
        flow.wait("rc", count=1)
        return slab.failures()

    def attempt(nth):
        nonlocal counted
        counted += nth
        slab.start(times=1, interval=counted)
        reached = reconnect()
        if not reached:
            # The kernel's count is known only once it has failed an allocation.
            wait_for(reconnect, "the injector to fire", 120)
        slab.stop()
        site = failed_site()
        return site if reached else None

    sweep(attempt)
    assert all(snapshot.delta()["cm_failures"] for snapshot in stats)
    flow.finish()


@pytest.mark.parametrize("name", ["failslab", pytest.param("fail_page_alloc", marks=in_full)])
def test_traffic_is_intact_under_random_failures(fabric, name):
    a, b, plain = build(fabric, "ours", "ours", "intree:datagram", vectors=4)
    introduce(a, b, plain)
    # DMA debugging turns itself off if an allocation of its own fails.
    injector = Injector(fabric, name, FAR, spared=fabric.guest.function_range("add_dma_entry"))
    # TCP as super-packets and in segments. Under failures it may back off for minutes, so nothing
    # waits for it until they end.
    streams = [traffic.Stream(a, sink, sink.ipv4, gap_us=100000) for sink in (b, plain)]
    injector.start(percent=10 if name == "failslab" else 30)
    # Fragments for a group and for UD, and whole messages.
    flows = [Flow(a, sink, address, size=9000, gap_us=100000)
             for sink, address in ((b, "239.1.2.3"), (b, b.ipv6), (plain, plain.ipv4))]
    wait_for(lambda: injector.failures() >= (60 if name == "failslab" else 10), "failures", 120)
    injector.stop()
    flows[1].wait("rc")
    for flow in flows:
        flow.wait().finish()
    for stream in streams:
        stream.finish()


@pytest.mark.parametrize("transport", [
    "rc", pytest.param("ud", marks=[in_full, without_providers])])
def test_page_shortage_drops_and_counts_but_keeps_the_ring_full(fabric, transport):
    a, b = build(fabric, "ours", "ours:datagram")
    source, sink = (a, b) if transport == "rc" else (b, a)
    flow = Flow(source, sink, size=1900, burst=8, gap_us=20000).wait(transport)
    posted, stats = sink.counters()["posted_receives"], sink.stats()
    pages = Injector(fabric, "fail_page_alloc", FAR)
    pages.start()
    # While the socket keeps the pages, none comes back to the pool.
    flow.receiver.process.signal(signal.SIGSTOP)
    wait_count(stats, "rx_drop_no_memory", 64)
    flow.sender.stop()
    wait_for(lambda: sink.counters()["posted_receives"] >= posted, "a full ring")
    pages.stop()
    flow.receiver.process.signal(signal.SIGCONT)
    flow.finish()
    Flow(source, sink, size=1900).wait(transport).finish(lossless=True)
    assert stats.delta()["cm_failures"] == 0


def large_kmallocs(fabric):
    """Trace the driver's own requests for more than a page of contiguous memory."""
    event = f"{TRACING}/events/kmem/kmalloc"
    start, end = text_range(fabric.guest, fabric.module)
    fabric.guest.write(f"{TRACING}/trace", "")
    fabric.guest.write(f"{event}/filter",
                       f"bytes_req > 4096 && call_site >= {start:#x} && call_site < {end:#x}")
    fabric.override(f"{event}/enable", 1)
    return lambda: [line for line in fabric.guest.read(f"{TRACING}/trace").splitlines()
                    if "kmalloc:" in line]


def test_no_high_order_allocation_is_needed(fabric):
    a, b, datagram = build(fabric, "ours", "ours", "ours:datagram", vectors=4)
    traced = large_kmallocs(fabric)
    # KASAN's red zones make even a slab of one-page objects high-order. The trace covers slabs.
    pages = Injector(fabric, "fail_page_alloc", NEAR, **{"min-order": 1},
                     spared=fabric.guest.function_range("___slab_alloc"))
    pages.start()
    stats = [host.stats() for host in (a, b, datagram)]
    a.set("create_child", "0x8042")
    restart(a)
    Flow(a, b).wait("rc").finish()
    for source in a, datagram:
        traffic.tcp(source, b, b.ipv4, size=1 << 18)
        traffic.udp(source, b, b.ipv6, size=65000 if source is a else 40000)
    pages.stop()
    assert traced() == []
    for counted in (snapshot.delta() for snapshot in stats):
        assert not any(counted[name] for name in
                       ("tx_drop_no_memory", "rx_drop_no_memory", "cm_failures"))


def test_large_pages_that_cannot_be_replaced_are_copied_from(fabric):
    a, b = build(fabric, "ours", "ours")
    flow = Flow(a, b, size=60000, gap_us=20000).wait("rc")
    pages = Injector(fabric, "fail_page_alloc", NEAR, **{"min-order": 1},
                     spared=fabric.guest.function_range("___slab_alloc"))
    pages.start()
    # While the socket keeps the pages, none comes back to the pool.
    flow.receiver.process.signal(signal.SIGSTOP)
    wait_for(lambda: pages.failures() >= 3, "the pool to run out")
    flow.receiver.process.signal(signal.SIGCONT)
    flow.wait("rc").finish()
    traffic.tcp(a, b, b.ipv4, size=1 << 19)
    pages.stop()
    assert not b.stats()["rx_drop_no_memory"]
