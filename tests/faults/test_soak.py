# SPDX-License-Identifier: GPL-2.0
"""A short soak. How fast traffic comes back is for `make soak` to judge."""

from marks import also_checked, checked_with_rdmavt, with_providers, with_rdmavt
from tests.bed.soak.faults import FAULTS
from tests.bed.soak.rounds import Soak, plan
from tests.bed.soak.subnet import Layout
from tests.bed.vm import wait_for

# Its subnet has an LMC and QoS, and its first faults are of many kinds.
SEED = 189485


@also_checked
@with_providers
@with_rdmavt
@checked_with_rdmavt
def test_traffic_survives_a_mix_of_faults(fabric):
    soak = Soak(fabric, SEED)
    for lane in "sl_1_rx_bytes", "sl_2_rx_bytes":
        wait_for(lambda: soak.bed.hosts[1].counters().get(lane), f"traffic to count as {lane}")
    outcome = soak.run(20)
    assert outcome.faults == 20
    assert outcome.checked_bytes > 100_000


def test_a_seed_fixes_the_faults():
    rounds = list(plan(SEED, 1000))
    assert rounds == list(plan(SEED, 1000)) != list(plan(SEED + 1, 1000))
    assert rounds[:4] == list(plan(SEED, 40))
    assert {fault for each in rounds for fault, _ in each.faults} == set(FAULTS)


def test_a_seed_fixes_the_subnet_and_the_short_soak_disturbs_its_classes_and_routes():
    assert len({Layout.draw(seed) for seed in range(100)}) == 8
    assert Layout.draw(SEED) == Layout(lmc=2, qos=True)
    names = {fault.action.__name__ for each in plan(SEED, 20) for fault, _ in each.faults}
    assert names >= {"mqprio", "qos_classes", "route"}
