"""The frame of a line chart in inline SVG. It is put together here, since a template is too slow for a million points.

Horizontal places are percentages, so a chart fits any width while its text keeps its size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

BOTTOM = 22
_LETTER = 8  # pixels that are enough for any digit


@dataclass(frozen=True)
class Frame:
    """Places `count` even steps from left to right, and values from `low` to `high` upwards."""

    top: int
    height: int
    count: int
    low: float
    high: float

    def x(self, index: float) -> float:
        """Place a step, in percent."""
        return round(2 + 96 * (index / (self.count - 1) if self.count > 1 else 0.5), 1)

    def y(self, value: float) -> int:
        """Place a value, in pixels from the top."""
        share = (min(value, self.high) - self.low) / (self.high - self.low)
        return round(self.height - BOTTOM - (self.height - BOTTOM - self.top) * share)

    def line(self, spots: Sequence[tuple[float, int]]) -> str:
        """Join these places."""
        box = f'viewBox="0 0 100 {self.height}" preserveAspectRatio="none"'
        return f'<svg {box}><polyline class="line" points="{" ".join(f"{x},{y}" for x, y in spots)}"/></svg>'

    def svg(self, label: str, ends: tuple[str, str], parts: list[str], *, role: str = "img") -> Markup:
        """Draw the parts over a grid, with a label for each end of the horizontal axis."""
        ticks, foot = self._ticks(), self.height - 4
        left = _LETTER * max(map(len, ticks.values()), default=0) + 8
        frame = [f'<text x="{-left}" y="13">{escape(label)}</text>']
        for y, text in ticks.items():
            frame.append(f'<line class="grid" x2="100%" y1="{y}" y2="{y}"/>')
            frame.append(f'<text x="-6" y="{y + 4}" text-anchor="end">{text}</text>')
        frame.append(text_at(0, foot, ends[0], "start"))
        frame.append(text_at(100, foot, ends[1], "end"))
        size = f'class="chart" height="{self.height}" style="padding-left:{left}px"'
        return Markup(f'<svg {size} role="{role}" aria-label="{escape(label)}">{"".join(frame + parts)}</svg>')

    def _ticks(self) -> dict[int, str]:
        """Label three heights, with enough decimals to tell them apart."""
        if not self.high:
            return {}
        half = (self.high - self.low) / 2
        form = f".{max(0, 1 - math.floor(math.log10(half)))}f" if 1e-4 < half < 1e6 else ".3g"
        return {self.y(tick): format(tick, form) for tick in (self.low, self.low + half, self.high)}


def text_at(x: float, y: int, text: str, anchor: str = "middle", kind: str = "") -> str:
    """Write escaped text at a place."""
    return f'<text class="{kind}" x="{x}%" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def frame_for(values: Sequence[float], count: int, top: int, height: int) -> Frame:
    """Fit a frame to these values, with a margin."""
    if not values:
        return Frame(top, top + BOTTOM, count, 0, 0)
    low, high = min(values), max(values)
    margin = max((high - low) * 0.08, high * 0.01, 1e-9)
    return Frame(top, height, count, max(0.0, low - margin) if low >= 0 else low - margin, high + margin)
