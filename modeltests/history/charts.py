"""A series over time as inline SVG. It is put together here, since a template is too slow for a million points.

Horizontal places are percentages, so a chart fits any width while its text keeps its size.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from modeltests.history.records import Point, Series
from modeltests.history.text import change_text, short

_BOTTOM = 22
_LETTER = 8  # pixels that are enough for any digit


@dataclass(frozen=True)
class _Frame:
    top: int
    height: int
    count: int
    low: float
    high: float

    def x(self, index: float) -> float:
        return round(2 + 96 * (index / (self.count - 1) if self.count > 1 else 0.5), 1)

    def y(self, value: float) -> int:
        share = (min(value, self.high) - self.low) / (self.high - self.low)
        return round(self.height - _BOTTOM - (self.height - _BOTTOM - self.top) * share)

    def line(self, spots: Sequence[tuple[float, int]]) -> str:
        box = f'viewBox="0 0 100 {self.height}" preserveAspectRatio="none"'
        return f'<svg {box}><polyline class="line" points="{" ".join(f"{x},{y}" for x, y in spots)}"/></svg>'

    def svg(self, label: str, points: Sequence[Point], parts: list[str], *, role: str = "img") -> Markup:
        ticks, foot = self._ticks(), self.height - 4
        left = _LETTER * max(map(len, ticks.values()), default=0) + 8
        frame = [f'<text x="{-left}" y="13">{escape(label)}</text>']
        for y, text in ticks.items():
            frame.append(f'<line class="grid" x2="100%" y1="{y}" y2="{y}"/>')
            frame.append(f'<text x="-6" y="{y + 4}" text-anchor="end">{text}</text>')
        frame.append(_text(0, foot, points[0].run.commit_date[:10], "start"))
        frame.append(_text(100, foot, points[-1].run.commit_date[:10], "end"))
        size = f'class="chart" height="{self.height}" style="padding-left:{left}px"'
        return Markup(f'<svg {size} role="{role}" aria-label="{escape(label)}">{"".join(frame + parts)}</svg>')

    def _ticks(self) -> dict[int, str]:
        """Label three heights, with enough decimals to tell them apart."""
        if not self.high:
            return {}
        half = (self.high - self.low) / 2
        form = f".{max(0, 1 - math.floor(math.log10(half)))}f" if 1e-4 < half < 1e6 else ".3g"
        return {self.y(tick): format(tick, form) for tick in (self.low, self.low + half, self.high)}


def _text(x: float, y: int, text: str, anchor: str = "middle", kind: str = "") -> str:
    return f'<text class="{kind}" x="{x}%" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _frame(values: Sequence[float], count: int, top: int, height: int) -> _Frame:
    if not values:
        return _Frame(top, top + _BOTTOM, count, 0, 0)
    low, high = min(values), max(values)
    margin = max((high - low) * 0.08, high * 0.01, 1e-9)
    return _Frame(top, height, count, max(0.0, low - margin), high + margin)


def latency_chart(series: Series, link: str) -> Markup:
    """Draw the timings, failures and steps. Each point leads to `link` plus its run's number."""
    points, places = series.points, {point.run.number: index for index, point in enumerate(series.points)}
    timed = [(index, point, point.latency_ms) for index, point in enumerate(points) if point.latency_ms]
    frame = _frame([value for _, _, value in timed], len(points), 46, 226)
    spots = [(frame.x(index), frame.y(value)) for index, _, value in timed]
    parts, bottom = [frame.line(spots)], frame.height - _BOTTOM
    for number, shift in enumerate(series.shifts):
        x, y = frame.x(places[shift.first_after.number] - 0.5), frame.top - 3 - 13 * (number % 2)
        parts.append(f'<line class="shift {shift.state}" x1="{x}%" x2="{x}%" y1="{y + 2}" y2="{bottom}"/>')
        parts.append(_text(x, y, change_text(shift), "end" if x > 50 else "start", f"step {shift.state}"))

    def linked(point: Point, mark: str, what: str) -> str:
        title = f"<title>{escape(f'{short(point.run)}: {what}')}</title>"
        return f'<a href="{link}{point.run.number}" tabindex="-1">{mark}{title}</a>'

    radius = 3 if len(points) < 120 else 2
    for (_, point, value), (x, y) in zip(timed, spots, strict=True):
        kind, note = (' class="unstable"', ", unstable") if point.unstable else ("", "")
        parts.append(linked(point, f'<circle{kind} cx="{x}%" cy="{y}" r="{radius}"/>', f"{value:.4g} ms{note}"))
    for index, point in enumerate(points):
        if point.status != "pass":
            sign, kind = ("✕", "bad") if point.failed else ("–", "other")  # noqa: RUF001
            if point.status == "unchecked":
                sign = "?"
            mark = _text(frame.x(index), bottom - 2, sign, kind=kind)
            parts.append(linked(point, mark, point.status))
    return frame.svg("Median latency, ms" if timed else "Never timed", points, parts, role="group")


def small_chart(series: Series, label: str, value_of: Callable[[Point], float | None]) -> Markup:
    """Draw another figure of a series, such as its memory, or nothing if no point has it."""
    known = [(index, value) for index, point in enumerate(series.points) if (value := value_of(point)) is not None]
    if not known:
        return Markup()
    frame = _frame([value for _, value in known], len(series.points), 28, 112)
    spots = [(frame.x(index), frame.y(value)) for index, value in known]
    last = f'<circle cx="{spots[-1][0]}%" cy="{spots[-1][1]}" r="3"/>'
    return frame.svg(label, series.points, [frame.line(spots), last])
