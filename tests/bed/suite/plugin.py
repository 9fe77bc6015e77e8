# SPDX-License-Identifier: GPL-2.0
"""The suite's side inside pytest: it lists the tests, or runs those that it takes from a queue."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain, pairwise
from pathlib import Path

import pytest

from ..vm import CONFIGS, PATHS, PLAIN_CONFIGS
from .plan import FIRST_TIER_GUEST, Queue, Test
from .report import Result

FABRIC_FIXTURES = {"fabric", "shared", "provider", "counted_config"}


def _kernels(item: pytest.Item, configurations: Sequence[str]) -> list[str]:
    """Those on which a test can be repeated with other adapters. It needs a fabric for that."""
    if not FABRIC_FIXTURES & set(getattr(item, "fixturenames", ())):
        return []
    return sorted({"debug" if name == "debug" else "6.12" for name in configurations
                   if name in PLAIN_CONFIGS})


def _with_providers(item: pytest.Item, configurations: Sequence[str]) -> list[str]:
    """Where a test runs again, with an accelerated path under its hosts."""
    spared = {name for mark in item.iter_markers("without_providers")
              for name in mark.args or PATHS}
    kernels = _kernels(item, configurations)
    names = [f"{kernel}+{path}" for kernel in sorted({*kernels, *configurations}) for path in PATHS
             if kernels and path not in spared]
    return [name for name in names if name in CONFIGS]


def _with_rdmavt(item: pytest.Item, configurations: Sequence[str], full: bool) -> list[str]:
    """Where it runs again on rdmavt."""
    if item.get_closest_marker("without_rdmavt"):
        return []
    marked = {name for mark in item.iter_markers("with_rdmavt") for name in mark.args}
    return [f"{kernel}+rdmavt" for kernel in _kernels(item, configurations)
            if full or kernel in marked]


def describe(item: pytest.Item) -> Test:
    mark = item.get_closest_marker("on")
    on, in_full = (mark.args, mark.kwargs.get("full", ())) if mark else ((FIRST_TIER_GUEST,), ())
    if unknown := {*on, *in_full} - set(CONFIGS):
        raise pytest.UsageError(f"{item.nodeid}: no such guest configuration: {unknown}")
    shares = "shared" in getattr(item, "fixturenames", ())
    marked = item.get_closest_marker("with_providers")
    always = [name for name in _with_providers(item, [FIRST_TIER_GUEST])
              if marked and CONFIGS[name].provider in (marked.args or PATHS)]
    always += _with_rdmavt(item, on, full=False)
    repeats = [*_with_providers(item, [*on, *in_full]),
               *_with_rdmavt(item, [*on, *in_full], full=True)]
    return Test(item.nodeid, [*on, *always], [*in_full, *repeats],
                bool(item.get_closest_marker("second_tier")),
                batch=str(item.path) if shares else item.nodeid)


class Lister:
    def __init__(self, path: Path) -> None:
        self.path = path

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.path.write_text(json.dumps([asdict(describe(item)) for item in session.items]))


class Worker:
    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.phases: list[pytest.TestReport] = []

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {item.nodeid: item for item in session.items}
        # pytest has to know the next test, to tell which fixtures end with this one.
        for item, following in pairwise(chain((items[node] for node in self.queue.take()), [None])):
            session.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.phases.append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        failure = "\n".join(_explain(phase) for phase in self.phases if not phase.passed)
        print(Result(nodeid, sum(phase.duration for phase in self.phases), failure).encode())
        self.phases = []

    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        """Keep pytest's own progress marks out of the output."""
        return "", "", ""


def _explain(phase: pytest.TestReport) -> str:
    """The traceback goes last, where it is seen first."""
    return "\n".join([*(f"--- {title}\n{text}" for title, text in phase.sections),
                      f"--- failure in {phase.when}\n{phase.longreprtext}"])


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--list-to", type=Path, help="describe the collected tests in this file")
    parser.addoption("--queue", type=Path, help="run the tests that this directory hands out")


def pytest_configure(config: pytest.Config) -> None:
    if path := config.getoption("list_to"):
        config.pluginmanager.register(Lister(path))
    if path := config.getoption("queue"):
        config.pluginmanager.register(Worker(Queue(path)))
