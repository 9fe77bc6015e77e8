# SPDX-License-Identifier: GPL-2.0
"""Measured figures beside the in-tree driver's, as a table and as a chart."""

from dataclasses import dataclass
from html import escape


@dataclass(frozen=True)
class Sample:
    value: float
    fabric_share: float = 0


@dataclass(frozen=True)
class Pair:
    ours: Sample
    intree: Sample
    lower_is_better: bool

    @property
    def ratio(self) -> float:
        ratio = self.ours.value / self.intree.value
        return 1 / ratio if self.lower_is_better else ratio

    @property
    def own_ratio(self) -> float:
        """Without the time that went to the fabric."""
        return self.ratio * (1 - self.intree.fabric_share) / (1 - self.ours.fabric_share)


@dataclass(frozen=True)
class Comparison:
    name: str
    unit: str
    shared: Pair
    # None where the fabric cannot be run so.
    prompt: Pair | None
    in_caller: Pair | None

    @property
    def ratio(self) -> float:
        return self.shared.ratio

    def row(self) -> str:
        return row(self.name, self.unit, number(self.shared.ours.value),
                   number(self.shared.intree.value),
                   times(self.ratio), *(times(pair.own_ratio) if pair else "-"
                                        for pair in (self.shared, self.prompt, self.in_caller)))


def times(ratio: float) -> str:
    """Rounded down, so that a gain is never overstated."""
    return f"{int(ratio * 100) / 100:.2f}x"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}"


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def heading(*cells: str) -> str:
    return f"\n{row(*cells)}\n{'|---' * len(cells)}|"


def chart(comparisons: list[Comparison]) -> str:
    """An SVG with a bar for each ratio."""
    left, width, step, top = 360, 400, 24, 44
    scale = width / max(1, *(each.ratio for each in comparisons))
    height = top + step * len(comparisons) + 10
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 60}" '
             f'height="{height}" font-family="sans-serif" font-size="13">',
             '<rect width="100%" height="100%" fill="white"/>',
             '<text x="10" y="22" font-weight="bold">Speed against the in-tree driver, simulated '
             '(dashed: equal)</text>']
    for index, each in enumerate(comparisons):
        y = top + index * step
        # Clear of the dashed line.
        end = left + max(each.ratio, 1) * scale
        parts += [
            f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{escape(each.name)}</text>',
            f'<rect x="{left}" y="{y}" width="{each.ratio * scale:.0f}" height="18" '
            'fill="#5b9bd5"/>',
            f'<text x="{end + 6:.0f}" y="{y + 14}">{times(each.ratio)}</text>']
    parts += [f'<path d="M{left + scale:.0f} {top - 6}V{height - 8}" stroke="#555" '
              'stroke-dasharray="3"/>', "</svg>\n"]
    return "\n".join(parts)
