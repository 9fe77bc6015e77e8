# SPDX-License-Identifier: GPL-2.0
"""Run tests on the checking kernel, and report which of the driver's lines and branches ran."""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .gcov import Coverage
from .suite.__main__ import CollectionError, collect, run_guest
from .suite.plan import Queue, Test
from .suite.report import Report
from .vm.cache import CACHE

MIN_PERCENT = 90
GUEST = "debug"
# A whole run: for each test_NAME.py, the tests that have one of these words in their name,
# whatever their marks. All of the suite would take this kernel an hour, mostly for variants that
# run the same lines. The soak is left out too: what it reaches, it reaches by chance.
CHOSEN = {
    "allocation": "creating_an_interface opening_recovers [failslab] ring_full[rc] "
                  "large_pages",
    "bad_input": "short_frames wrong_requests rfc_service bad_size malformed bundles "
                 "before_the_rtu half_open",
    "big_tcp": "allows_them[1500",
    "bond": "new_address",
    "bundle": "waiting_datagrams",
    "children": "are_alike bad_child two_namespaces",
    "controls": "values guid_can virtual_functions site_options bad_parameters cannot_work",
    "drops": "does_not_know group_expire backlog too_big qdisc",
    "ethtool": "driver_and_speed statistics bad_settings [connected-rc] without_moderation",
    "flow_control": "adapter_stalls connection_that_stands redialled_quietly stalled_peers",
    "habits": "finds_stale one_receive_sge [discard] dead_senders",
    "trust": "another_hosts_name many_qpns protocols_place",
    "fragment": "smaller_segments path_mtu[4] checksum[4] without_a_copy options split_again "
                "do-8000 for_the_connection[4]",
    "ipoibctl": "status_describes peers_shows_transport groups_shows errors_name each_state",
    "lifecycle": "without_an_srq",
    "limits": "[max_connections] lowering peer_table idle_group",
    "offload": "after_a_router mtu_1500[4] routed_on refused[4] [mlx-True] sendfile two_sges",
    "other_protocols": "frame",
    "rdma_cm": "over_a_parent",
    "recovery_adapter": "idle_is_replaced ud_qp_that failed_sends stalled_adapter refused_posts "
                        "refused_datagram new_child [hfi] [nosrq] safely[dangle]",
    "recovery_handshake": "drop-1-rtu-intree drop-all-drep dreq_from rejected_requests "
                          "unanswered_requests",
    "recovery_peers": "[ours-rc]",
    "recovery_subnet": "query[drop_sa_request] pull[sender] new_lids",
    "refused_connections": "rc_flag message_above",
    "refused_joins": "no_resources rings refused_sender",
    "transport": "crossing_reqs",
    "tunnels": "super_packets[vxlan-4] super_packets[geneve-6] super_packets[sit "
               "super_packets[gre-c",
    "tunables": "outside_the_range idle_timeout",
    "two_builds": "second_build",
    "uc": "uc_carries lost_message shortage[opener]",
}


def chosen(tests: list[Test]) -> list[Test]:
    picked = set()
    for name, words in CHOSEN.items():
        file = f"/test_{name}.py::"
        nodes = [test.node for test in tests if file in test.node]
        for word in words.split():
            if not (found := {node for node in nodes if word in node.partition(file)[2]}):
                raise CollectionError(f"{__file__} names {file[1:]}*{word}*, which does not exist")
            picked |= found
    return [test for test in tests if test.node in picked]


def new_run() -> Path:
    """Among the build results, which are removed once they are a week old."""
    (CACHE / "results").mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="coverage-", dir=CACHE / "results"))


def run_tests(pattern: str, jobs: int, run: Path) -> bool:
    """Returns whether all passed."""
    tests = collect(pattern, run) if pattern else chosen(collect("", run))
    if not tests:
        raise CollectionError("no test matches the selection")
    report, queue = Report({GUEST: tests}), Queue(run / "queue")
    queue.fill(tests)
    # For tests/bed/vm/build.py and tests/helpers/harness.py.
    os.environ["IPOIB_COVERAGE"] = str(run)
    with ThreadPoolExecutor(jobs) as pool:
        for guest in [pool.submit(run_guest, report, GUEST, queue) for _ in range(jobs)]:
            guest.result()
    return report.summarise()


def objections(coverage: Coverage, passed: bool, whole: bool) -> list[str]:
    found = [] if passed else ["a test failed"]
    if not coverage.files:
        found.append("no guest gave any counts of the driver")
    elif whole and not coverage.lines().reaches(MIN_PERCENT):
        found.append(f"under {MIN_PERCENT}% of the lines ran")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tests.bed.coverage", description=__doc__)
    parser.add_argument("--test", default="", help="a path or node under tests/, or a -k pattern")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8),
                        help="how many guests run at a time")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs takes 1 or more")
    started, run = time.monotonic(), new_run()
    try:
        passed = run_tests(arguments.test, arguments.jobs, run)
    except CollectionError as error:
        sys.exit(str(error))
    coverage = Coverage(run)
    if coverage.files:
        coverage.annotate(run / "annotated")
        print(f"\n{coverage.table()}\n\nLines that never ran have ##### in {run / 'annotated'}")
    print(f"It took {time.monotonic() - started:.0f} s")
    problems = objections(coverage, passed, whole=not arguments.test)
    for problem in problems:
        print(f"FAILED: {problem}")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
