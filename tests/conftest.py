# SPDX-License-Identifier: GPL-2.0
"""One pytest process drives one guest configuration. See Documentation/testing.md."""

import pytest

from harness import Harness
from tests.bed.differential.bed import counted_bed
from tests.bed.parity import bed as parity_bed
from tests.bed.suite.plan import Selection
from tests.bed.suite.plugin import describe
from tests.bed.vm import CONFIGS, Config


def pytest_addoption(parser):
    parser.addoption("--guest", choices=CONFIGS, default="6.12",
                     help="run the tests that are marked for this configuration")
    parser.addoption("--full", action="store_true", help="add the runs that are too slow for CI")
    parser.addoption("--unmarked-too", action="store_true",
                     help="run the selected tests on it whatever their marks say")


def guests_of(item):
    return Selection(all=True, full=item.config.getoption("full")).guests(describe(item))


def pytest_collection_modifyitems(config, items):
    if not config.getoption("unmarked_too"):
        items[:] = [item for item in items if config.getoption("guest") in guests_of(item)]


def pytest_sessionstart(session):
    session.harness = Harness(CONFIGS[session.config.getoption("guest")])


def pytest_sessionfinish(session):
    session.harness.power_off()


def pytest_runtest_protocol(item, nextitem):
    item.next_shares = (nextitem is not None and nextitem.path == item.path and
                        "shared" in nextitem.fixturenames)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a test that cannot run fails: {report.longrepr}"
    if report.failed:
        item.has_failed = True
        report.sections.append(("guest console", item.session.harness.console_of_test()))


@pytest.fixture
def harness(request):
    harness = request.session.harness
    item = request.node
    harness.begin(item.nodeid, shares="shared" in item.fixturenames)
    yield harness
    harness.end(failed=hasattr(item, "has_failed"), keep=item.next_shares)


@pytest.fixture(scope="session", autouse=True)
def no_memory_leaks(request):
    yield
    request.session.harness.check_memory_leaks()


@pytest.fixture(scope="session")
def provider(request):
    """The accelerated path that the configuration gives its hosts; empty if none."""
    return request.session.harness.config.provider.replace("mlx5-verbs", "")


@pytest.fixture(scope="session")
def counted_config(request):
    """For a test's own guest, with the same adapters and a clock that counts instructions."""
    config = request.session.harness.config
    return Config(icount=True, provider=config.provider, rdmavt=config.rdmavt)


@pytest.fixture(scope="module")
def counted_fabric(counted_config):
    """A fabric in such a guest, for the scripts of tests.bed.parity."""
    with parity_bed.counted_fabric(counted_config) as fabric:
        yield fabric


@pytest.fixture(scope="module")
def bed(counted_config):
    """A player of scenes in such a guest."""
    with counted_bed(counted_config) as player:
        yield player


@pytest.fixture
def guest(harness):
    """The running guest. The simulator may or may not be loaded."""
    return harness.guest


@pytest.fixture
def fabric(harness):
    """A fabric with no hosts. All that the test adds is removed after it."""
    return harness.fabric


@pytest.fixture
def shared(harness):
    """shared(build, *args) is build(fabric, *args), kept for the file's next test if it asks
    for the same."""
    return harness.shared
