# SPDX-License-Identifier: GPL-2.0
"""Breaking the simulator's rules on purpose, and collecting what it says."""

from tests.bed.vm import wait_for
from tests.bed.vm.adapter import SIMULATOR


def misuse(adapter, kind):
    adapter.guest.load("misuse", device=adapter.name, kind=kind)


def violations(guest):
    count, *texts = guest.read(f"{SIMULATOR}/violations").splitlines()
    assert int(count) == len(texts)
    return texts


def take_violations(guest):
    texts = wait_for(lambda: violations(guest), "a violation")
    guest.write(f"{SIMULATOR}/violations", 0)
    reports = guest.take_reports()
    assert all(any(text in report for report in reports) for text in texts)
    assert not [report for report in reports if "WARNING:" in report or "BUG:" in report]
    return texts


def violation_of(adapter, kind):
    """The one violation that this kind of misuse causes."""
    misuse(adapter, kind)
    try:
        violation, = take_violations(adapter.guest)
    finally:
        adapter.guest.rmmod("misuse")
    return violation
