"""A series over time as inline SVG. It is put together here, since a template is too slow for a million points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from modeltests.reports.findings import short
from modeltests.reports.wording import figure
from modeltests.results.trends import Point, Series

_LEFT, _TOP, _BOTTOM = 52, 22, 20


@dataclass(frozen=True)
class _Frame:
    width: int
    height: int
    count: int
    low: float
    high: float

    def x(self, index: float) -> int:
        return round(_LEFT + 8 + (self.width - _LEFT - 18) * (index / (self.count - 1) if self.count > 1 else 0.5))

    def y(self, value: float) -> int:
        share = (min(value, self.high) - self.low) / (self.high - self.low)
        return round(self.height - _BOTTOM - (self.height - _BOTTOM - _TOP) * share)

    def svg(self, label: str, points: Sequence[Point], parts: list[str], *, role: str = "img") -> Markup:
        ticks = [self.low + (self.high - self.low) * share for share in (0, 0.5, 1)]
        frame, foot = [_text(0, 11, label, "start")], self.height - 4
        for tick in ticks:
            frame.append(f'<path class="grid" d="M{_LEFT} {self.y(tick)}H{self.width}"/>')
            frame.append(_text(_LEFT - 6, self.y(tick) + 4, figure(tick), "end"))
        frame.append(_text(_LEFT, foot, points[0].run.commit_date[:10], "start"))
        frame.append(_text(self.width, foot, points[-1].run.commit_date[:10], "end"))
        size = f'width="{self.width}" height="{self.height}" viewBox="0 0 {self.width} {self.height}"'
        return Markup(f'<svg {size} role="{role}" aria-label="{escape(label)}">{"".join(frame + parts)}</svg>')


def _text(x: int, y: int, text: str, anchor: str = "middle", kind: str = "") -> str:
    return f'<text class="{kind}" x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _frame(values: Sequence[float], count: int, width: int, height: int) -> _Frame:
    low, high = min(values, default=0.0), max(values, default=1.0)
    margin = max((high - low) * 0.08, high * 0.01, 1e-9)
    return _Frame(width, height, count, max(0.0, low - margin), high + margin)


def latency_chart(series: Series, link: str) -> Markup:
    """Each point leads to `link` plus its run's number. A failure is a cross, and a step a dashed line."""
    points, places = series.points, {point.run.number: index for index, point in enumerate(series.points)}
    timed = [(index, point, point.latency_ms) for index, point in enumerate(points) if point.latency_ms]
    frame = _frame([value for _, _, value in timed], len(points), 740, 210)
    spots = [(frame.x(index), frame.y(value)) for index, _, value in timed]
    parts = [f'<polyline class="line" points="{" ".join(f"{x},{y}" for x, y in spots)}"/>']
    for shift in series.shifts:
        x = frame.x(places[shift.first_after.number] - 0.5)
        parts.append(f'<path class="limit" d="M{x} {_TOP - 6}V{frame.height - _BOTTOM}"/>')
        parts.append(_text(x - 4, _TOP + 10, f"{shift.change:+.1%}", "end", "step"))

    def linked(point: Point, mark: str, what: str) -> str:
        title = f"<title>{escape(f'{short(point.run)}: {what}')}</title>"
        return f'<a href="{link}{point.run.number}" tabindex="-1">{mark}{title}</a>'

    radius = 3 if len(points) < 120 else 2
    for (_, point, value), (x, y) in zip(timed, spots, strict=True):
        parts.append(linked(point, f'<circle cx="{x}" cy="{y}" r="{radius}"/>', f"{value:.4g} ms"))
    for index, point in enumerate(points):
        if point.status != "pass":
            sign, kind = ("✕", "bad") if point.failed else ("○", "other")
            parts.append(
                linked(point, _text(frame.x(index), frame.height - _BOTTOM - 2, sign, kind=kind), point.status)
            )
    return frame.svg("Median latency, ms", points, parts, role="group")


def small_chart(series: Series, label: str, value_of: Callable[[Point], float | None]) -> Markup:
    known = [(index, value) for index, point in enumerate(series.points) if (value := value_of(point)) is not None]
    if not known:
        return Markup()
    frame = _frame([value for _, value in known], len(series.points), 340, 102)
    line = " ".join(f"{frame.x(index)},{frame.y(value)}" for index, value in known)
    last = f'<circle cx="{frame.x(known[-1][0])}" cy="{frame.y(known[-1][1])}" r="3"/>'
    return frame.svg(label, series.points, [f'<polyline class="line" points="{line}"/>', last])
