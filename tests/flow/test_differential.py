# SPDX-License-Identifier: GPL-2.0
"""A few seeds of the differential test, and the rules by which it judges."""

from dataclasses import replace

import pytest

from marks import second_tier
from tests.bed.differential.bed import Figures, Run, counted_bed
from tests.bed.differential.draw import draw, plain_scene
from tests.bed.differential.scene import URGENT, Flow, Node, Scene
from tests.bed.differential.trial import try_seed
from tests.bed.differential.verdict import complaints, is_bulk
from tests.bed.vm.timings import Timing

# Each has shown a flow that was slower, or out of order, with an earlier flow control.
PLAIN_SEEDS = (5, 6, 9, 17, 22)
# It has an LMC and QoS, with urgent requests beside a bulk flow.
SEED_WITH_PATHS = 120


@pytest.mark.parametrize("path", ["", pytest.param("mlx5", marks=second_tier)],
                         ids=["verbs", "mlx5"])
def test_drawn_traffic_fares_no_worse_than_with_the_in_tree_driver(counted_config, path):
    with counted_bed(replace(counted_config, provider=path)) as bed:
        trials = [try_seed(bed, seed) for seed in (*PLAIN_SEEDS, SEED_WITH_PATHS)]
    failed = [str(trial) for trial in trials if trial.complaints]
    assert not failed, "\n\n".join(failed)


def test_seed_gives_the_same_scene_whatever_was_drawn_before():
    scenes = [draw(seed) for seed in range(200)]
    assert scenes == [draw(seed) for seed in reversed(range(200))][::-1]
    assert len(set(scenes)) == 200


def test_the_suites_seeds_stand_for_the_scenes_that_they_were_chosen_for():
    assert all(draw(seed) == plain_scene(seed) for seed in PLAIN_SEEDS)
    scene = draw(SEED_WITH_PATHS)
    assert scene.lmc and scene.qos and any(node.classes for node in scene.nodes)


def test_lmc_and_classes_change_nothing_else_about_a_scene():
    scenes = [draw(seed) for seed in range(400)]
    for seed, scene in enumerate(scenes):
        assert plain_scene(seed) == replace(
            scene, lmc=0, qos=False,
            nodes=tuple(replace(node, classes=False, routes=()) for node in scene.nodes),
            flows=tuple(replace(flow, priority=0) for flow in scene.flows))
        assert not any(is_bulk(scene, flow) for flow in scene.flows if flow.priority == URGENT)
    assert 75 < sum(bool(scene.lmc) for scene in scenes) < 125
    assert 75 < sum(any(node.classes for node in scene.nodes) for scene in scenes) < 125


# It needs 80 ms of its link.
BULK = Flow("udp", 0, (1,), size=10_000, count=1000)
GOOD = Figures(wanted=1000, sent=1000, received=1000, reordered=0, retransmitted=0,
               elapsed_us=80_000, median_us=100, worst_us=200, longest_silence_us=0,
               second_silence_us=0)


def judge(flows, ours, intree, routes=()):
    """The first flow's figures differ from GOOD by these changes, one for each run."""
    def runs(changes):
        return [Run([replace(GOOD, **change)] + [GOOD] * (len(flows) - 1), [], [], [])
                for change in changes]

    scene = Scene((Node(Timing(rate=1000), routes=routes),) * 4, flows)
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


def test_a_slow_route_lengthens_the_fair_share():
    flows = BULK, replace(BULK, source=2)
    ours, intree = [{"elapsed_us": 320_000}], [{"elapsed_us": 160_000}]
    assert "slower" in judge(flows, ours, intree)
    assert not judge(flows, ours, intree, routes=((0, 500), (1, 500)))
