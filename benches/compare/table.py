"""Results, as a Markdown table and as a chart."""

import html
import math
import statistics
from dataclasses import dataclass


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}"


def spread(samples: list[float], unit: str) -> str:
    middle = f"{number(statistics.median(samples))} {unit}"
    low, high = number(min(samples)), number(max(samples))
    return middle if low == high else f"{middle} ({low} to {high})"


@dataclass
class Row:
    """One figure, of which less is better."""

    work: str
    unit: str
    ours: list[float]
    peer_name: str = ""
    peer: list[float] | None = None
    times_less: float | None = None
    at_most: float | None = None

    def ratio(self) -> float | None:
        return (
            statistics.median(self.peer) / statistics.median(self.ours)
            if self.peer
            else None
        )

    def share_of_target(self) -> float | None:
        if self.at_most is not None:
            return self.at_most / max(statistics.median(self.ours), 1e-9)
        ratio = self.ratio()
        return ratio / self.times_less if ratio and self.times_less else None

    def markdown(self) -> str:
        ratio, share = self.ratio(), self.share_of_target()
        target = f"{self.times_less:g}×" if self.times_less else ""
        if self.at_most is not None:
            target = f"{self.at_most:,g} {self.unit}"
        if share is not None and share < 1:
            target += ", **missed**"
        peer = f"{self.peer_name}: {spread(self.peer, self.unit)}" if self.peer else ""
        less = f"{number(ratio)}×" if ratio else ""
        return f"| {self.work} | {spread(self.ours, self.unit)} | {peer} | {less} | {target} |"


HEADER = "| Work | Ours | Peer | Less by | Target |\n|---|---|---|---|---|"


def chart(rows: list[Row]) -> str:
    """A bar for each ratio that has a target, on a logarithmic scale."""
    bars = [(row, ratio) for row in rows if row.times_less and (ratio := row.ratio())]
    left, decade, line = 430, 105, 24
    height = len(bars) * line + 60

    def x(ratio: float) -> float:
        return left + decade * min(max(math.log10(ratio), 0), 3.5)

    font = 'font-family="sans-serif" font-size="12"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 {height}" {font}>',
        f'<rect width="860" height="{height}" fill="#fff"/>',
        f'<text x="{left}" y="18">Times less than the peer. The mark is the target.</text>',
    ]
    for tick in (1, 10, 100, 1000):
        parts += [
            f'<path d="M{x(tick):.0f} 28V{height - 26}" stroke="#ddd"/>',
            f'<text x="{x(tick):.0f}" y="{height - 10}" text-anchor="middle">{tick}×</text>',
        ]
    for index, (row, ratio) in enumerate(bars):
        y, target = 32 + index * line, x(row.times_less or 1)
        label = html.escape(f"{row.work.replace('`', '')} ({row.peer_name})")
        parts += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{label}</text>',
            f'<rect x="{left}" y="{y}" width="{x(ratio) - left:.0f}" height="16" fill="#4c78c8"/>',
            f'<path d="M{target:.0f} {y - 2}v20" stroke="#111" stroke-width="2"/>',
            f'<text x="{max(x(ratio), target) + 6:.0f}" y="{y + 12}">{number(ratio)}×</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
