# SPDX-License-Identifier: GPL-2.0
"""A few seeds of the differential test, and the rules by which it judges."""

from dataclasses import replace

import pytest

from marks import second_tier
from tools.differential.bed import Figures, Run, counted_bed
from tools.differential.draw import draw
from tools.differential.scene import Flow, Node, Scene
from tools.differential.trial import try_seed
from tools.differential.verdict import complaints
from tools.vm.timings import Timing

# Each has shown a flow that was slower, or out of order, with an earlier flow control.
SEEDS = (5, 6, 9, 17, 22)


@pytest.mark.parametrize("path", ["", pytest.param("mlx5", marks=second_tier)],
                         ids=["verbs", "mlx5"])
def test_drawn_traffic_fares_no_worse_than_with_the_in_tree_driver(counted_config, path):
    with counted_bed(replace(counted_config, provider=path)) as bed:
        trials = [try_seed(bed, seed) for seed in SEEDS]
    failed = [str(trial) for trial in trials if trial.complaints]
    assert not failed, "\n\n".join(failed)


def test_seed_gives_the_same_scene_whatever_was_drawn_before():
    scenes = [draw(seed) for seed in range(200)]
    assert scenes == [draw(seed) for seed in reversed(range(200))][::-1]
    assert len(set(scenes)) == 200


# It needs 80 ms of its link.
BULK = Flow("udp", 0, (1,), size=10_000, count=1000)
GOOD = Figures(wanted=1000, sent=1000, received=1000, reordered=0, retransmitted=0,
               elapsed_us=80_000, median_us=100, worst_us=200, longest_silence_us=0,
               second_silence_us=0)


def judge(flows, ours, intree):
    """The first flow's figures differ from GOOD by these changes, one for each run."""
    def runs(changes):
        return [Run([replace(GOOD, **change)] + [GOOD] * (len(flows) - 1), [], [], [])
                for change in changes]

    scene = Scene((Node(Timing(rate=1000)),) * 4, flows)
    return " ".join(complaints(scene, runs(ours), runs(intree)))


def test_loss_or_reordering_counts_only_if_the_in_tree_driver_never_has_it():
    assert "lost up to 1 of" in judge((BULK,), [{}, {"received": 999}, {}], [{}] * 3)
    assert "reordered" in judge((BULK,), [{"reordered": 1}], [{}])
    assert not judge((BULK,), [{"received": 999}] * 2, [{}, {"received": 999}])
    assert not judge((BULK,), [{"reordered": 1}], [{"reordered": 1}])
    assert "lost up to 500 of" in judge((BULK,), [{"received": 500}], [{"received": 999}])


def test_flow_is_slower_only_beyond_the_noise_and_its_fair_share():
    slow = {"elapsed_us": 160_000}
    assert "slower" in judge((BULK,), [slow], [{}])
    assert not judge((BULK,), [slow, {}, {}], [{}] * 3)
    assert not judge((BULK,), [slow], [{"received": 500}])
    assert not judge((BULK, replace(BULK, source=2)), [slow], [{}])
    assert "slower" in judge((BULK, replace(BULK, source=2, sinks=(3,))), [slow], [{}])
    assert "slower" in judge((replace(BULK, gap_us=1000),), [{"median_us": 1000}], [{}])
