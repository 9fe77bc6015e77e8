# SPDX-License-Identifier: GPL-2.0
"""The blocks of recipes.md, as they stand there. test_ipoibctl_metrics.py runs the monitoring."""

import re

import pytest

from admin import installed, status, take_second_port
from ctl import ask, wait_peer
from manual import blocks, written
from marks import second_tier, without_providers, without_rdmavt
from recovery import build, qps
from tests.bed.vm import traffic, wait_for

pytestmark = [second_tier, without_providers, without_rdmavt]

# They keep the node's reason for being drained in a file.
SLURM = {
    "/run/slurm/sinfo": "#!/bin/sh\n[ \"$*\" = '-h -N -n node7 -o %E' ] && cat /run/slurm/reason\n",
    "/run/slurm/scontrol": """#!/bin/sh
case "$1 $2 $3" in
"update nodename=node7 state=resume") echo none ;;
"update nodename=node7 state=drain") [ $# = 4 ] && printf '%s\\n' "${4#reason=}" ;;
esac > /run/slurm/reason
""", "/run/slurm/reason": "none\n"}


def recipe(heading, index=0):
    return blocks("recipes.md", heading)[index]


def run_on_both(hosts, text):
    for host, (me, peer) in zip(hosts, ((1, 2), (2, 1))):
        host.run(["sh", "-ec", f"me={me} peer={peer}\n{text}"])


@pytest.mark.parametrize("heading, mtu", [("Connected mode", 65520),
                                          ("Connected mode with a small MTU", 1500)])
def test_mode_and_mtu_carry_tcp_in_large_messages(fabric, heading, mtu):
    a, b = hosts = installed(fabric)
    run_on_both(hosts, recipe(heading))
    traffic.tcp(a, b, b.ipv4)
    wait_peer(a, b, state="connected")
    stats = a.stats()
    traffic.tcp(a, b, b.ipv4)
    sent = stats.delta()
    assert status(a)["mtu"] == mtu and sent["rc_tx_bytes"] > 3000 * sent["rc_tx_packets"]


def test_first_step_has_no_connections_from_the_start_or_later(fabric):
    heading = "A first step without connections"
    options = dict(re.findall(r"(\w+)=(\w+)", recipe(heading)))
    a, b = installed(fabric, parameters=options)
    assert a.get("address").startswith("00:") and status(a)["cm_transport"] == "none"

    for host in a, b:
        host.set("cm_transport", "rc")
        host.set_mode("connected")
    wait_for(lambda: traffic.tcp(a, b, b.ipv4, size=1000) and qps(b), "a connection")
    b.run(["sh", "-ec", recipe(heading, 1)])
    wait_for(lambda: not qps(b), "the connections to close")
    traffic.tcp(a, b, b.ipv4)


def test_slurm_drains_only_for_the_hosts_own_trouble_and_resumes(fabric):
    a, b = build(fabric, "ours", "ours")
    script = recipe("A health check for Slurm")
    path = re.search(r"^# (/\S+)", script, re.MULTILINE)[1]

    def reason():
        a.run(f"PATH=/run/slurm:$PATH SLURMD_NODENAME=node7 {path}")
        return a.guest.read("/run/slurm/reason")

    with written(a.guest, SLURM | {path: script}):
        a.guest.run(f"chmod +x {path} /run/slurm/s*")
        b.adapter.fault("link", "down")
        b.wait_carrier(present=False)
        traffic.Endpoint(a, "udp-send", b.ipv4, gap_us=20000, timeout=600)
        wait_for(lambda: ask(a, "check", "--only", "unreachable"), "a warning")
        assert reason() == "none"

        a.down()
        assert re.match("IPoIB: failure carrier: ib0: no carrier: .*down", reason())
        fabric.bring_up(a)
        assert reason() == "none"

        a.guest.write("/run/slurm/reason", "a broken fan\n")
        assert reason() == "a broken fan"
        a.down()
        assert reason() == "a broken fan"


def test_rails_share_the_flows_and_outlast_a_cable(fabric):
    a, b = hosts = installed(fabric, mode="connected", up=False, addresses=False,
                             adapter={"ports": 2})
    for host in hosts:
        take_second_port(host)
    run_on_both(hosts, recipe("Several rails with ECMP"))
    for host in hosts:
        for dev in "ib0", "ib1":
            host.wait_carrier(dev)

    def streams():
        before = [a.stats(dev) for dev in ("ib0", "ib1")]
        receiver = traffic.Endpoint(b, "tcp-recv", count=32, bytes=20000)
        traffic.Endpoint(a, "tcp-send", *["203.0.113.2"] * 32, bytes=20000,
                         port=receiver.port).wait()
        receiver.wait()
        return [stats.delta()["tx_bytes"] >= 20000 for stats in before]

    assert streams() == [True, True]
    for host in hosts:
        host.adapter.fault("link", "down")
        host.wait_carrier(present=False)
    assert streams() == [False, True]


def test_leaving_nvidias_driver_finds_old_settings_and_confirms_the_new_driver(fabric):
    heading = "Leaving NVIDIA's driver"
    a, = installed(fabric, 1, flavour="mlx5")
    files = {"/etc/modprobe.d/old.conf": "options ib_ipoib ipoib_enhanced=0\n",
             "/etc/infiniband/openib.conf": "#SET_IPOIB_CM=no\nSET_IPOIB_CM=auto\nIPOIB_LOAD=yes\n",
             "/etc/sysconfig/network-scripts/ifcfg-ib0": "DEVICE=ib0\nCONNECTED_MODE=yes\n"}
    with written(a.guest, files):
        found = a.run(["sh", "-c", recipe(heading)]).stdout.splitlines()
    assert found == [f"{path}:{line}" for path, line in zip(files, (
        "options ib_ipoib ipoib_enhanced=0", "SET_IPOIB_CM=auto", "CONNECTED_MODE=yes"))]

    a.run(["sh", "-ec", recipe(heading, 1)])
    plain, = fabric.hosts("ours")
    assert plain.run(["sh", "-ec", recipe(heading, 1)], check=False).returncode


def test_calicos_tunnel_carries_super_packets(fabric):
    a, b = hosts = installed(fabric, mode="connected")
    fabric.override("/proc/sys/net/core/fb_tunnels_only_for_init_net", 2)
    a.guest.modprobe("ipip")
    run_on_both(hosts, recipe("Cilium and Calico"))
    traffic.tcp(a, b, "10.244.2.1")
    wait_peer(a, b, state="connected")
    traffic.tcp(a, b, "10.244.2.1")
    assert a.stats()["tx_super_packets"]
