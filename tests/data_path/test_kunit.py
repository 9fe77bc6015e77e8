# SPDX-License-Identifier: GPL-2.0
"""The property tests in tests/kmod/unit. IPOIB_SEED gives them other inputs."""

import os
import re

from marks import checked

CASES = {"ipoib_bundle": 2, "ipoib_conn": 1, "ipoib_frag": 2, "ipoib_hold": 3, "ipoib_meta": 2,
         "ipoib_offer": 2, "ipoib_big": 1, "ipoib_merge": 1, "ipoib_tunnel": 3, "ipoib_fq": 3}


@checked
def test_properties_hold(guest):
    guest.modprobe("kunit", enable=1)
    guest.load("unit", seed=os.environ.get("IPOIB_SEED", 1))
    results = {path.split("/")[-2]: guest.read(path)
               for path in guest.glob("/sys/kernel/debug/kunit/*/results")}
    guest.rmmod("unit")
    passed = {suite: len(re.findall(r"^ +ok \d+ \w+$", text, re.MULTILINE))
              for suite, text in results.items()}
    assert passed == CASES, "\n".join(results.values())
    assert not any("not ok" in text for text in results.values())
