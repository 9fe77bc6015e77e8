# SPDX-License-Identifier: GPL-2.0
"""ipoibctl metrics, its service and its alert rules, under Debian's promtool and node_exporter."""

import json
import re
import shlex
import subprocess

import pytest

from ctl import MANUAL, tags
from manual import blocks
from marks import second_tier
from recovery import Flow, build, set_neighbours
from tests.bed.vm import traffic, wait_for
from tests.bed.vm.cache import CACHE, fetched

TOOL = MANUAL.parent
NOBODY = "00:00:00:99:fe:80" + ":00" * 13 + ":99"
ODD_NAMES = {r"a\042\134\033\303\251\377": r'a\"\\%1B' + "\xe9%FF",
             r"a\042\134\033\303\251\376": r'a\"\\%1B' + "\xe9%FE"}
FETCH = ("exec 3<>/dev/tcp/127.0.0.1/9100 && printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3 && "
         "cat <&3")


@pytest.fixture(scope="module")
def programs():
    return fetched("programs", CACHE / "programs/prometheus", "native", "prometheus",
                   "prometheus-node-exporter") / "root/usr/bin"


def promtool(programs, *words, stdin=None):
    done = subprocess.run([programs / "promtool", *words], input=stdin, text=True,
                          capture_output=True)
    assert not done.returncode, done.stdout + done.stderr


def samples(text):
    rows = [line.rpartition(" ") for line in text.splitlines() if line.startswith("ipoib_")]
    assert len({series for series, _, _ in rows}) == len(rows)
    return {series: float(value) for series, _, value in rows}


def troubled(fabric):
    """A host with a connection, a peer that does not exist, and children with odd names."""
    a, b = build(fabric, "ours", "ours")
    Flow(a, b).wait("rc").finish()
    set_neighbours(a, {"192.0.2.99": NOBODY})
    traffic.Endpoint(a, "udp-send", "192.0.2.99", size=64, gap_us=20000, timeout=600)
    for name in ODD_NAMES:
        a.run(f"""ip link add link ib0 name "$(printf '{name}')" type ipoib""")
    return a, wait_for(lambda: 'ip="192.0.2.99"' in (text := a.run("ipoibctl metrics").stdout) and
                       text, "the peer's series")


def test_metrics_have_the_state_the_counters_and_the_findings(fabric):
    a, text = troubled(fabric)
    found = samples(text)
    assert found.items() >= {
        'ipoib_carrier{device="ib0"}': 1, 'ipoib_mtu_bytes{device="ib0"}': 65520,
        'ipoib_peers{device="ib0",state="connected"}': 1,
        'ipoib_peers{device="ib0",state="no-path"}': 1,
        'ipoib_findings{check="no-path",severity="warning"}': 1,
        'ipoib_findings{check="carrier",severity="failure"}': 0,
        'ipoib_ring_empty_total{device="ib0",queue="0"}': 0,
        **{f'ipoib_carrier{{device="{label}"}}': 0 for label in ODD_NAMES.values()}}.items()
    sent = found['ipoib_ethtool_total{device="ib0",counter="rc_tx_packets"}']
    assert 0 < sent <= a.stats()["rc_tx_packets"]
    assert set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)) <= tags(MANUAL.read_text())

    fabric.use("none")
    found = samples(a.run("ipoibctl metrics").stdout)
    assert found['ipoib_findings{check="driver",severity="failure"}'] == 1


@second_tier
def test_the_service_feeds_node_exporter_what_promtool_accepts(fabric, programs):
    a, text = troubled(fabric)
    promtool(programs, "check", "metrics", stdin=text)

    units = [TOOL / f"ipoibctl-metrics.{kind}" for kind in ("service", "timer")]
    verified = a.run(["systemd-analyze", "verify", "--man=no", "--generators=no",
                      "--recursive-errors=no", *units], timeout=300)
    assert "ipoibctl" not in verified.stderr
    unit = units[0].read_text() + blocks("recipes.md", "Monitoring")[0]
    setting = re.findall(r"^Environment=(.*)", unit, re.MULTILINE)[-1]
    command = shlex.split(re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)[1].replace("$$", "$"))
    directory = setting.partition("=")[2]
    a.run(["mkdir", "-p", directory])
    for _ in range(2):
        a.run(["env", setting, *command])
    assert a.glob(f"{directory}/*") == [f"{directory}/ipoib.prom"]

    a.start([programs / "prometheus-node-exporter", "--collector.disable-defaults",
             "--collector.textfile", f"--collector.textfile.directory={directory}",
             "--web.listen-address=127.0.0.1:9100"])
    served = wait_for(lambda: a.run(["bash", "-c", FETCH], check=False).stdout, "the exporter", 300)
    assert "\nnode_textfile_scrape_error 0\n" in served
    assert re.search(r'^node_textfile_mtime_seconds{file="(.*/)?ipoib.prom"}', served, re.MULTILINE)
    assert len(samples(served)) == len(samples(a.read(f"{directory}/ipoib.prom")))
    assert all(f'ipoib_carrier{{device="{label}"}} 0' in served for label in ODD_NAMES.values())


@second_tier
def test_each_alert_fires_for_its_cause_alone(programs, tmp_path):
    # The series of a healthy host, and then of one for which the alert is to fire.
    causes = {
        "IPoIBHostFailing": ('ipoib_findings{check="carrier",severity="failure"}', "0x30", "1x30"),
        "IPoIBRingRunsEmpty": ('ipoib_ring_empty_total{queue="0"}', "9+1x30", "0+600x30"),
        "IPoIBLosingPackets": ('ipoib_ethtool_total{counter="tx_drop_dma"}', "9+9x30", "0+900x30"),
        "IPoIBPeersAreSlow": ('ipoib_findings{check="slow-peer",severity="warning"}', "0x30",
                              "1x30"),
        "IPoIBMetricsAreStale": ('node_textfile_mtime_seconds{file="/x/ipoib.prom"}', "0+60x30",
                                 "0x30")}
    rules = (TOOL / "alerts.yml").read_text()
    assert set(re.findall(r"alert: (\w+)", rules)) == set(causes)
    assert set(re.findall(r"\bipoib_\w+", rules)) <= tags(MANUAL.read_text())

    def case(inputs, expression, labels):
        return {"interval": "1m",
                "input_series": [{"series": series, "values": values} for series, values in inputs],
                "promql_expr_test": [{"expr": expression, "eval_time": "25m", "exp_samples": [
                    {"labels": each, "value": value} for each, value in labels]}]}

    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    tests = [case([(series, bad if name == alert else good)
                   for name, (series, good, bad) in causes.items()], firing,
                  [(f'{{alertname="{alert}"}}', 1)]) for alert in causes]
    tests.append(case([(f'ipoib_peer_wait_ratio{{instance="{host}",ip="{ip}"}}', f"{ratio}+0x30")
                       for host, ip, ratio in (("a", "c", 0.9), ("b", "c", 0.5), ("a", "b", 0.1))],
                      blocks("recipes.md", "Monitoring")[1], [('{ip="c"}', 2)]))
    (tmp_path / "rules.yml").write_text(json.dumps({"rule_files": [str(TOOL / "alerts.yml")],
                                                    "tests": tests}))
    promtool(programs, "test", "rules", tmp_path / "rules.yml")
