# SPDX-License-Identifier: GPL-2.0
"""What `make test`, `make test-all` and .ci/run choose to run, and how they count it."""

import os
import subprocess
import sys

import pytest

from tests.bed.suite import plan
from tests.bed.suite.plan import Queue, Selection
from tests.bed.suite.report import Report, Result
from tests.bed.vm.cache import CHECKOUT

TESTS = [plan.Test("quick", ["6.12", "6.1"], ["debug"], False, "a"),
         plan.Test("variant", ["6.12"], [], True, "b"),
         plan.Test("checked", ["debug"], [], False, "b"),
         plan.Test("elsewhere", ["debug", "7.3"], [], False, "c"),
         plan.Test("release", [], ["6.12"], False, "d")]
FIRST = {"quick 6.12"}
SECOND = {"quick 6.1", "variant 6.12", "checked debug", "elsewhere debug", "elsewhere 7.3"}
EVERYTHING = FIRST | SECOND | {"quick debug", "release 6.12"}
SELECTIONS = {
    Selection(): FIRST,
    Selection(all=True): FIRST | SECOND,
    Selection(all=True, without_first_tier=True): SECOND,
    Selection(full=True): EVERYTHING,
    Selection(all=True, full=True): EVERYTHING,
    Selection(kernel="debug"): {"checked debug", "elsewhere debug"},
    Selection(kernel="6.12"): {"quick 6.12", "variant 6.12"},
    Selection("any"): {"quick 6.12", "variant 6.12", "checked debug", "elsewhere 7.3",
                       "release 6.12"},
    Selection("any", all=True): FIRST | SECOND,
    Selection("any", kernel="6.1"): {f"{test.node} 6.1" for test in TESTS},
}
SAMPLE = """
import os
import pytest

@pytest.fixture
def untidy():
    yield
    raise OSError("left a mess")

def test_passes(): pass
def test_fails(): assert 1 + 1 == 3
def test_is_skipped(): pytest.skip("no mood")
def test_fails_afterwards(untidy): pass
def test_dies(): os._exit(1)
"""


def test_each_command_line_chooses_its_tests():
    for selection, expected in SELECTIONS.items():
        assert {f"{test.node} {guest}" for guest, tests in selection.plan(TESTS).items()
                for test in tests} == expected, selection


def test_guests_take_whole_batches_and_each_only_once(tmp_path):
    queue = Queue(tmp_path / "queue")
    queue.fill(TESTS)
    one, other = queue.take(), queue.take()
    assert (next(one), next(other), next(one), next(one)) == (
        "variant", "quick", "checked", "elsewhere")
    assert not queue.empty
    assert (list(other), list(one)) == (["release"], [])
    assert queue.empty


def test_whatever_does_not_pass_is_counted_and_explained(tmp_path, capsys):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    tests = [plan.Test(f"test_sample.py::test_{name}", ["6.12"], [], False, name)
             for name in ("passes", "fails", "is_skipped", "fails_afterwards", "dies")]
    queue, report = Queue(tmp_path / "queue"), Report({"6.12": tests})
    queue.fill(tests)
    done = subprocess.run([sys.executable, "-um", "pytest", "-qqs", "-p", "tests.bed.suite.plugin",
                           f"--queue={queue.directory}"], cwd=tmp_path, text=True,
                          env=os.environ | {"PYTHONPATH": str(CHECKOUT)}, stdout=subprocess.PIPE)
    for line in done.stdout.splitlines():
        report.read("6.12", line)
    assert not report.summarise()
    summary = capsys.readouterr().out.partition("Slowest")[2]
    for text in ("assert (1 + 1) == 3", "no mood", "left a mess",
                 "FAILED test_sample::test_dies on 6.12",
                 "make test KERNEL=6.12 T=test_sample.py::test_fails\n"):
        assert text in summary
    assert summary.endswith("\n1 passed, 4 failed\n")


def test_a_result_is_found_behind_unfinished_output(capsys):
    report = Report({"6.1": TESTS[:1]})
    report.read("6.1", "no newline" + Result("quick", 1, "").encode())
    assert report.summarise()
    assert "[6.1] no newline\n" in capsys.readouterr().out


@pytest.mark.parametrize("first, second, last_line", [
    ("echo 3 passed, 0 failed", "echo 4 passed, 0 failed", "7 passed, 0 failed"),
    ("echo 3 passed, 2 failed; exit 2", "echo 4 passed, 0 failed", "7 passed, 2 failed"),
    ("echo 3 passed, 0 failed", "echo 4 passed, 0 failed; exit 2", "7 passed, 1 failed"),
    ("exit 2", "echo 4 passed, 1 failed; exit 2", "4 passed, 2 failed"),
], ids=["clean", "first-fails", "second-fails-late", "first-stops-early"])
def test_ci_runs_both_tiers_and_adds_them_up(tmp_path, first, second, last_line):
    make = tmp_path / "make"
    make.write_text(f'#!/bin/sh\ncase "$*" in test) {first};; "test-all TIER=2") {second};; esac\n')
    make.chmod(0o755)
    done = subprocess.run([CHECKOUT / ".ci/run"], text=True, stdout=subprocess.PIPE,
                          env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert done.stdout.splitlines()[-1] == last_line
    assert (done.returncode == 0) == last_line.endswith(" 0 failed")
