# SPDX-License-Identifier: GPL-2.0
"""This driver under the kernel's own mlx5 drivers, where their firmware or their queues fail."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from admin import CHILD, PARTITIONS, PKEY, add_child, installed, show, status, with_qkey
from datapath import connect, qdisc_backlog
from marks import (also_checked, checked_in_full, on, only_in_full, second_tier, without_providers,
                   without_rdmavt)
from recovery import Flow, reaches, restart, wait_count
from tests.bed.vm import CommandFailed, Fabric, Guest, traffic, wait_for

pytestmark = [without_providers, without_rdmavt]
QUERY_PORT, QUERY_PKEY, ACCESS_REG, MODIFY_SQ = 0x762, 0x765, 0x805, 0x905


def pair(fabric, driver="ours", mode="connected", **parameters):
    """The in-tree driver has only datagram mode on mlx5's path."""
    fabric.use("production" if driver == "ours" else "intree", **parameters)
    fabric.subnet(PARTITIONS)
    a, b = fabric.hosts(driver, driver, flavour="mlx5", mode=mode if driver == "ours" else None)
    a.ping(b)
    return a, b


def replug(adapter):
    adapter.unplug()
    adapter.plug()


@pytest.mark.parametrize("driver", [
    pytest.param("ours", marks=on("6.12", "7.3", "debug", full=["6.1"])),
    pytest.param("intree", marks=only_in_full)])
@pytest.mark.parametrize("how", ["reload", "removal", "crash"])
def test_adapter_restarts_under_traffic(fabric, driver, how):
    a, b = pair(fabric, driver)
    a.run(f"ip link add link ib0 name {CHILD} up type ipoib pkey {PKEY:#x}")
    noise = [traffic.Stream(a, b, b.ipv4, gap_us=2000), traffic.Stream(b, a, a.ipv6, gap_us=2000)]
    traffic.Endpoint(b, "udp-send", "239.1.2.3", size=3000, gap_us=5000)
    for stream in noise:
        stream.wait_progress()
    {"reload": a.adapter.reload, "crash": a.adapter.crash,
     "removal": lambda: replug(a.adapter)}[how]()
    assert not a.interfaces()

    a.attach("connected" if driver == "ours" else None)
    fabric.bring_up(a)
    reaches(a, b.ipv4)
    before = a.counters()

    def takes_its_usual_way():
        traffic.tcp(b, a, a.ipv4, 1 << 18)
        return before.delta()["netdev_rx" if driver == "intree" else "rc_rx_tcp"]

    # The peer sends datagrams for a while after it has lost a connection.
    wait_for(takes_its_usual_way, "TCP to take its usual way")


def reopen(a, b):
    a.up()
    a.wait_carrier()


def use_a_connection(a, b):
    connect(a, b)


def change_rings(a, b):
    a.run(f"ethtool -G ib0 rx {1536 - int(show(a, '-g')['RX'])}")


def make_a_child(a, b):
    add_child(a)


def disconnect(a, b):
    for host in a, b:
        host.set_mode("datagram")
    wait_for(lambda: not a.counters()["live_qp_rc"], "the connection to close")
    a.set_mode("connected")


def delete_the_child(a, b):
    if CHILD in a.interfaces():
        a.run(f"ip link del {CHILD}")


# Each step, and what has to be done before it can be taken again.
STEPS = {reopen: lambda a, b: a.down(), use_a_connection: disconnect,
         change_rings: lambda a, b: None, make_a_child: delete_the_child}
each_step = pytest.mark.parametrize("step", [
    step if step is use_a_connection else pytest.param(step, marks=second_tier) for step in STEPS])


@checked_in_full
@each_step
def test_each_firmware_command_can_be_refused(fabric, step):
    a, b = pair(fabric, recv_queue_size=32)
    for spared in count():
        STEPS[step](a, b)
        before, since = a.counters(), fabric.guest.mark()
        a.adapter.fault("spare_commands", spared)
        a.adapter.fault("refuse_command")
        with suppress(CommandFailed, OSError):
            step(a, b)
        a.adapter.fault("clear_faults")
        # mlx5 tells neither IPoIB driver of this, and receives nothing until it is reopened.
        if fabric.guest.log(since, "Failed to redirect"):
            restart(a)
        a.wait_carrier()
        reaches(a, b.ipv4)
        if not before.delta()["commands_refused"]:
            break
    assert spared > 3


@second_tier
def test_port_is_asked_again_if_its_answer_has_no_mtu(fabric):
    """mlx5 reports success although the firmware has refused to read the MTU."""
    a, b = pair(fabric, mode="datagram")
    since = fabric.guest.mark()
    for spared in range(6):
        a.down()
        a.adapter.fault("only_command", ACCESS_REG)
        a.adapter.fault("spare_commands", spared)
        a.adapter.fault("refuse_command")
        reopen(a, b)
        a.adapter.fault("clear_faults")
    assert fabric.guest.log(since, "invalid mtu")


@second_tier
@checked_in_full
@pytest.mark.parametrize("step, command, is_done", [
    pytest.param(reopen, "ip link set ib0 up", lambda a, counted: a.has_carrier(), id="reopen"),
    pytest.param(use_a_connection, "traffic udp-send size=64 gap_us=10000 192.0.2.2",
                 lambda a, counted: counted["rc_tx_udp"], id="connect")])
def test_firmware_can_stall_at_each_command(fabric, step, command, is_done):
    a, b = pair(fabric, recv_queue_size=32)
    for spared in count():
        STEPS[step](a, b)
        before = a.counters()
        a.adapter.fault("spare_commands", spared)
        a.adapter.fault("stall_commands")
        started = a.start(command)
        wait_for(lambda: before.delta()["commands_stalled"] or is_done(a, before.delta()))
        stalled = before.delta()["commands_stalled"]
        # Whatever is half done then meets events of the port's.
        a.adapter.fault("event", "client_reregister")
        a.adapter.fault("clear_faults")
        step(a, b)
        started.kill()
        if not stalled:
            break
    assert spared > 3
    reaches(a, b.ipv4)


@on("6.12", "7.3")
@pytest.mark.parametrize("driver", ["ours", pytest.param("intree", marks=second_tier)])
def test_interface_without_a_cable_leaves_the_firmware_and_rtnl_alone(fabric, driver):
    a, _ = pair(fabric, driver)
    a.run(f"ip link add link ib0 name {CHILD} up type ipoib pkey {PKEY:#x}")
    a.adapter.fault("link", "down")
    a.wait_carrier(present=False)

    def quiet():
        before = a.counters()
        a.run("sleep 1.2")
        return not before.delta()["commands"]

    wait_for(quiet, "a second without a command", 15)
    before = a.counters()
    a.adapter.fault("stall_commands")
    a.adapter.fault("link", "up")
    wait_count(before, "commands_stalled")
    a.run("ip link set lo up", timeout=10)
    a.adapter.fault("clear_faults")
    a.wait_carrier()


def test_port_is_not_asked_under_rtnl(fabric):
    a, _ = pair(fabric)
    before = a.counters()
    a.adapter.fault("only_command", QUERY_PORT)
    a.adapter.fault("stall_commands")
    a.run("ip link set ib0 down; ip link set ib0 up", timeout=20)
    wait_count(before, "commands_stalled")
    a.run("ethtool ib0; ipoibctl status; echo uc >/sys/class/net/ib0/cm_transport", timeout=20)


@second_tier
def test_down_and_up_makes_good_a_port_event_that_the_rdma_core_has_dropped(fabric):
    a, b = pair(fabric)
    since = fabric.guest.mark()
    a.adapter.fault("link", "down")
    a.wait_carrier(present=False)
    with fabric.sm.paused():
        a.adapter.fault("link", "up")
        wait_for(lambda: status(a)["state"] == "no-sm", "the link to show")
        a.adapter.fault("fail_query_port", "all")
    wait_for(lambda: fabric.guest.log(since, "ib_query_port failed"), "the event to be dropped")
    a.run("sleep 1")
    a.adapter.fault("clear_faults")
    restart(a)


@second_tier
def test_pkey_is_followed_although_the_rdma_core_has_failed_to_read_the_table(fabric):
    a, _ = pair(fabric)
    since = fabric.guest.mark()
    with fabric.sm.paused():
        a.down()
        a.adapter.fault("only_command", QUERY_PKEY)
        a.adapter.fault("refuse_command", "all")
        a.adapter.fault("pkey", f"0 {PKEY:#x} 1 0xffff")
        wait_for(lambda: fabric.guest.log(since, "ib_query_pkey failed"), "the core to give up")
        a.adapter.fault("clear_faults")
        a.up()
        wait_for(lambda: int(a.get("pkey"), 16) == PKEY, "the new P_Key", 20)


# The cause, and what shows that this driver has begun to recover.
TROUBLES = {
    "our-qp": ("echo ud >qp_error", "ethtool -S ib0 | grep -q 'ud_restarts: [1-9]'"),
    "pkey": ("echo 5 0xffff 0 0x7fff >pkey",
             "read -r carrier </sys/class/net/ib0/carrier && [ $carrier = 0 ]")}


@on("6.12", "7.3", "debug", full=["6.1"])
@pytest.mark.parametrize("trouble", TROUBLES)
def test_mlx5_can_repair_a_queue_while_we_recover_from_something_else(fabric, trouble):
    """Closing mlx5 waits for its repair, which on 6.12 waits for RTNL."""
    a, b = pair(fabric, mode="datagram")
    flow, before, stats = Flow(a, b, gap_us=5000).wait(), a.counters(), a.stats()
    cause, has_begun = TROUBLES[trouble]
    if fabric.guest.config.kernel == "7.3":
        # There the repair holds the netdev's lock, so our recovery waits for it and shows nothing.
        has_begun = "sleep 0.5"
    with fabric.sm.paused():
        a.adapter.fault("only_command", MODIFY_SQ)
        a.adapter.fault("stall_commands")
        a.adapter.fault("send_error_ud")
        wait_count(before, "commands_stalled")
        # It is one command, to keep the stall short.
        a.run(f"cd {a.adapter.debugfs}; {cause}; until {has_begun}; do :; done;"
              "echo 1 >clear_faults", timeout=60)
        a.run("ip link set lo up", timeout=20)
    a.wait_carrier()
    flow.wait().finish()
    assert stats.delta()["tx_recover"] == 1
    assert bool(before.delta()["netdev_opens"]) == (trouble == "pkey")


def fail_the_only_send_queue(a, b, trouble):
    """The firmware then makes this trouble for the queue's repair."""
    a.run("ethtool -L ib0 combined 1")
    a.wait_carrier()
    flow, before = Flow(a, b, gap_us=5000).wait(), a.counters()
    a.adapter.fault("only_command", MODIFY_SQ)
    a.adapter.fault(trouble)
    a.adapter.fault("send_error_ud")
    wait_for(lambda: before.delta()["commands_stalled"] or before.delta()["commands_refused"])
    return flow


@on("6.12", full=["6.1", "debug"])
@second_tier
@pytest.mark.parametrize("trouble", ["stall_commands", "refuse_command"])
def test_plain_verbs_stand_in_while_a_repair_of_mlx5s_may_still_end(fabric, trouble):
    """To close mlx5, as the transmit watchdog would, deadlocks with a repair that goes on."""
    a, b = pair(fabric, mode="datagram")
    since = fabric.guest.mark()
    flow = fail_the_only_send_queue(a, b, trouble)
    wait_for(lambda: fabric.guest.log(since, "uses plain verbs"), "plain verbs")
    flow.wait()
    assert "failed send queue" in str(status(a))
    a.adapter.fault("clear_faults")
    wait_for(lambda: a.stats()["tx_recover"] == (trouble == "stall_commands"), "the repair")
    a.run("ip link set lo up", timeout=20)
    flow.wait().finish()
    restart(a)
    assert status(a)["ud_path"] == "accelerated"
    reaches(a, b.ipv4)


@only_in_full
def test_mlx5_is_reopened_once_its_repair_must_have_ended(fabric):
    a, b = pair(fabric, mode="datagram")
    flow = fail_the_only_send_queue(a, b, "refuse_command")
    wait_for(lambda: status(a)["ud_path"] == "verbs", "plain verbs")
    wait_for(lambda: status(a)["ud_path"] == "accelerated", "the accelerated path", 450)
    flow.wait().finish()


@also_checked
@second_tier
@pytest.mark.parametrize("error, value", [("srq_error", 1), ("cq_error", "rc"), ("qp_error", "rc"),
                                          ("send_error_rc", 1)])
def test_connections_come_back_after_an_error_on_mlx5s_queues(shared, error, value):
    a, b = shared(pair, recv_queue_size=32)
    flows, before = (Flow(a, b).wait("rc"), Flow(b, a).wait("rc")), a.counters()
    a.adapter.fault(error, value)
    wait_for(lambda: before.delta()["cm_req"] + before.delta()["cm_rep"], "a new connection")
    for flow in flows:
        flow.wait("rc").finish()


@pytest.mark.parametrize("enhanced", [1, pytest.param(0, marks=second_tier)])
def test_largest_rings_are_taken_in_silence(fabric, enhanced):
    since = fabric.guest.mark()
    a, b = pair(fabric, send_queue_size=8192, ipoib_enhanced=enhanced)
    connect(a, b)
    assert not [line for line in fabric.guest.log(since) if re.search("QP|refuses", line)]


@second_tier
def test_in_tree_peer_connects_to_a_child_although_its_firmware_cannot_name_the_partition(fabric):
    fabric.use("both")
    fabric.subnet(PARTITIONS)
    a, = fabric.hosts("ours", flavour="mlx5")
    b, = fabric.hosts("intree", flavour="mlx5", adapter={"enhanced": 0, "deth_sqpn": 0})
    for number, host in enumerate((a, b), 1):
        add_child(host, f"198.51.100.{number}/24")
    b.set_mode("connected", dev=CHILD)
    before = a.counters()
    traffic.tcp(b, a, "198.51.100.1", 1 << 17)
    assert before.delta()["rc_rx_tcp"]


def send_only_on(host, queue, cpus):
    host.run("tc qdisc replace dev ib0 root pfifo limit 2000")
    mask = (2 ** cpus - 1).to_bytes(-(-cpus // 8), "big").hex(",", 4)
    for xps in host.glob("/sys/class/net/ib0/queues/tx-*/xps_cpus"):
        host.write(xps, mask if f"/tx-{queue}/" in xps else "0")


@second_tier
def test_host_with_more_cpus_than_connections_have_queues(harness):
    cpus = 66
    with Guest(replace(harness.config, cpus=cpus, parallel=False, memory_mib=3072)) as guest:
        fabric = Fabric(guest)
        a, = installed(fabric, 1, {"recv_queue_size": 32}, flavour="mlx5",
                       adapter={"vectors": cpus})
        b, = fabric.hosts("ours", mode="connected")
        # It has to take a burst of 100 datagrams, however late its CPU has its turn.
        b.run("ethtool -G ib0 rx 128")
        assert show(a, "-l")["Combined"] == str(cpus)
        before = a.counters()
        traffic.Endpoint(b, "tcp-send", *[a.ipv4] * 64, bytes=1000,
                         port=traffic.Endpoint(a, "tcp-recv", count=64, bytes=1000).port).wait()
        add_child(a)
        assert status(a, CHILD)["ud_path"] == "accelerated"

        send_only_on(a, cpus - 1, cpus)
        traffic.udp(a, b, b.ipv4, count=5)
        assert before.delta()[f"netdev_tx_{cpus - 1}"] >= 5
        a.set_mode("connected")
        connect(a, b)

        # Plain verbs that stand in have to stop and wake that queue too.
        a.set_mode("datagram")
        fabric.sm.restart(with_qkey("Default"))
        wait_for(lambda: status(a)["ud_path"] == "verbs", "verbs to take over")
        reaches(a, b.ipv4)
        a.run("ethtool -G ib0 tx 16")
        receiver = traffic.Endpoint(b, "udp-recv", b.ipv4, count=100)
        a.adapter.fault("stall")
        traffic.Endpoint(a, "udp-send", b.ipv4, count=100, size=1400, port=receiver.port).wait()
        assert qdisc_backlog(a) > 40
        a.adapter.fault("stall", 0)
        assert receiver.wait().reordered == 0 and a.stats()["tx_timeouts"] == 0
        fabric.close()
