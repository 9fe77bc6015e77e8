# SPDX-License-Identifier: GPL-2.0
"""A short soak. How fast traffic comes back is for `make soak` to judge."""

from marks import also_checked, checked_with_rdmavt, with_providers, with_rdmavt
from tools.soak.faults import FAULTS
from tools.soak.rounds import Soak, plan

# Its first faults are of many kinds.
SEED = 15406


@also_checked
@with_providers
@with_rdmavt
@checked_with_rdmavt
def test_traffic_survives_a_mix_of_faults(fabric):
    outcome = Soak(fabric).run(SEED, 20)
    assert outcome.faults == 20
    assert outcome.checked_bytes > 100_000


def test_a_seed_fixes_the_faults():
    rounds = list(plan(SEED, 1000))
    assert rounds == list(plan(SEED, 1000)) != list(plan(SEED + 1, 1000))
    assert rounds[:4] == list(plan(SEED, 40))
    assert {fault for each in rounds for fault, _ in each.faults} == set(FAULTS)
