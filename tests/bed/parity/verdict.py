# SPDX-License-Identifier: GPL-2.0
"""What a scenario measures, and how the two drivers' figures are judged."""

from dataclasses import dataclass
from pathlib import Path

DIFFERENCES = Path(__file__).parents[3] / "Documentation/differences.md"


@dataclass(frozen=True)
class Cost:
    """Something of which less is better: a loss, a time or a load."""

    name: str
    # Figures that differ by no more than this, plus a fifth, count as the same.
    noise: float = 0
    # What this driver promises, whatever the in-tree one does.
    limit: float = float("inf")
    # The row of differences.md that tells of this driver being better here.
    listed_as: str = ""

    def _exceeds(self, one: float, other: float) -> bool:
        return one > 1.2 * other + self.noise

    def complaint(self, ours: float, intree: float) -> str:
        """What is wrong with the figures, if anything."""
        if ours > self.limit:
            return f"above the limit of {self.limit:g}"
        if self._exceeds(ours, intree):
            return "worse than the in-tree driver"
        if self._exceeds(intree, ours) and not is_listed(self.listed_as):
            return f"better, but not listed in {DIFFERENCES.name}"
        return ""


def is_listed(row: str) -> bool:
    return bool(row) and f"\n| {row} |" in DIFFERENCES.read_text()
