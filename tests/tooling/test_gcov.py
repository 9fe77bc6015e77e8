# SPDX-License-Identifier: GPL-2.0
"""What `make coverage` makes of gcov's counts. A small program stands in for the driver."""

import subprocess

import pytest

from tests.bed.coverage import CollectionError, chosen, collect, objections
from tests.bed.gcov import Coverage, Share

PROGRAM = """\
#include "part/own.h"
#include "foreign.h"
int main(int argc, char **argv)
{
    if (argc == 2)
        return own();
    if (argc == 3)
        return foreign();
    return 0;
}
"""


class Run:
    """Laid out as tests.bed.gcov.save() leaves it."""

    def __init__(self, root):
        self.root, self.directory = root, root / "run"
        (root / "foreign.h").write_text("static inline int foreign(void) { return 0; }\n")

    def build(self, name, text=PROGRAM):
        build = self.directory / name
        (build / "part").mkdir(parents=True, exist_ok=True)
        (build / "part/own.h").write_text("static inline int own(void) { return 0; }\n")
        (build / "unit.c").write_text(text)
        subprocess.run(["gcc", "--coverage", f"-I{self.root}", "-o", "unit", "unit.c"], cwd=build,
                       check=True)

    def execute(self, name, argc):
        build = self.directory / name
        subprocess.run([build / "unit", *["x"] * (argc - 1)], check=True)
        (folder := build / f"guest-{argc}").mkdir()
        (build / "unit.gcda").rename(folder / "unit.gcda")
        (folder / "unit.gcno").symlink_to(build / "unit.gcno")
        return Coverage(self.directory)


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path.resolve())
    run.build("driver")
    return run


def test_builds_and_guests_add_up_and_foreign_files_do_not_count(run):
    run.build("production")
    for name, argc, lines, branches in [("driver", 1, 4, 2), ("driver", 3, 5, 3),
                                        ("production", 2, 7, 4)]:
        coverage = run.execute(name, argc)
        assert (coverage.lines(), coverage.branches()) == (Share(lines, 7), Share(branches, 4))
    assert set(coverage.files) == {"unit.c", "part/own.h"}
    assert coverage.files["unit.c"].lines[5] == 3


def test_table_and_annotated_sources_show_what_never_ran(run):
    coverage = run.execute("driver", 1)
    assert [row.split() for row in coverage.table().splitlines()[1:]] == [
        ["unit.c", "4/6", "66.6%", "2/4", "50.0%"], ["part/own.h", "0/1", "0.0%", "0/0", "-"],
        ["Total", "4/7", "57.1%", "2/4", "50.0%"]]
    coverage.annotate(run.root / "annotated")
    lines = (run.root / "annotated/unit.c").read_text().splitlines()
    assert [line.split()[1:] for line in lines if "#####" in line] == [
        ["return", "own();"], ["return", "foreign();"]]


def test_counts_of_a_build_that_has_since_changed_are_refused(run):
    run.execute("driver", 1)
    run.build("driver", PROGRAM.replace("argc == 3", "argc == 3 && *argv"))
    with pytest.raises(RuntimeError, match="stamp mismatch"):
        Coverage(run.directory)


def test_a_run_fails_for_a_failed_test_no_counts_or_too_few_lines(run):
    assert objections(Coverage(run.directory), passed=True, whole=False)
    run.execute("driver", 1)
    most = run.execute("driver", 2)
    assert objections(most, passed=True, whole=True) == ["under 90% of the lines ran"]
    assert not objections(most, passed=True, whole=False)
    every = run.execute("driver", 3)
    assert not objections(every, passed=True, whole=True)
    assert objections(every, passed=False, whole=True) == ["a test failed"]
    assert Share(900, 1000).reaches(90) and not Share(8999, 10000).reaches(90)


def test_a_whole_run_names_only_tests_that_exist(tmp_path):
    tests = collect("", tmp_path)
    picked = chosen(tests)
    assert picked and picked == [test for test in tests if test in picked]
    with pytest.raises(CollectionError, match="does not exist"):
        chosen([test for test in tests if "test_uc.py" not in test.node])
