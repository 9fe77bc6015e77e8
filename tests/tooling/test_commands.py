# SPDX-License-Identifier: GPL-2.0
"""`make demo` and `make bench`, each of which boots a guest of its own."""

import re
import subprocess

import pytest

from marks import only_in_full
from tests.bed.vm.cache import CHECKOUT

pytestmark = only_in_full


def make(*words):
    return subprocess.run(["make", *words], cwd=CHECKOUT, check=True, text=True,
                          stdout=subprocess.PIPE).stdout


@pytest.mark.parametrize("provider", ["", "mlx5"])
def test_demo_runs_to_its_end(provider):
    output = make("demo", f"PROVIDER={provider}")
    assert output.count("on mlx5_core") == 3 * bool(provider)
    assert output.count("bytes arrived") == 3
    assert output.count("got 65,000 bytes") == 2
    assert "All unloaded" in output


def test_benchmark_prints_a_ratio_for_each_chosen_case():
    rows = re.findall(r"^\| ping, (\w+) \|.*\| [\d.]+x \|", make("bench", "BENCH=ping"), re.M)
    assert rows == ["connected", "datagram"]


def test_benchmark_counts_each_drivers_instructions_by_function():
    ours, intree = make("bench", "BENCH=--profile Multicast").split("| The same, in-tree")
    assert re.search(r"^\| ipoib_poll \[ipoib_ng\] \| [\d,]+ \| [\d.]+% \|$", ours, re.M)
    assert "| [ib_ipoib] |" in intree and "ipoib_poll [ipoib_ng]" not in intree
