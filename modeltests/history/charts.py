"""A series over time as inline SVG."""

from collections.abc import Callable, Sequence

from markupsafe import Markup, escape

from modeltests.history.records import Point, Series
from modeltests.history.sizes import speed, unit
from modeltests.history.text import change_text, short
from modeltests.reports.html.charts import BOTTOM, frame_for, text_at


def latency_chart(series: Series, link: str) -> Markup:
    """Draw the timings, failures and steps. Each point leads to `link` plus its run's number."""
    points, places = series.points, {point.run.number: index for index, point in enumerate(series.points)}
    subject, units = series.subject, unit(series.subject)
    timed = [(index, point, speed(subject, point.latency_ms)) for index, point in enumerate(points) if point.latency_ms]
    frame = frame_for([value for _, _, value in timed], len(points), 46, 226)
    spots = [(frame.x(index), frame.y(value)) for index, _, value in timed]
    parts, bottom = [frame.line(spots)], frame.height - BOTTOM
    for number, shift in enumerate(series.shifts):
        x, y = frame.x(places[shift.first_after.number] - 0.5), frame.top - 3 - 13 * (number % 2)
        parts.append(f'<line class="shift {shift.state}" x1="{x}%" x2="{x}%" y1="{y + 2}" y2="{bottom}"/>')
        parts.append(text_at(x, y, change_text(shift), "end" if x > 50 else "start", f"step {shift.state}"))

    def linked(point: Point, mark: str, what: str) -> str:
        title = f"<title>{escape(f'{short(point.run)}: {what}')}</title>"
        return f'<a href="{link}{point.run.number}" tabindex="-1">{mark}{title}</a>'

    radius = 3 if len(points) < 120 else 2
    for (_, point, value), (x, y) in zip(timed, spots, strict=True):
        kind, note = (' class="unstable"', ", unstable") if point.unstable else ("", "")
        parts.append(linked(point, f'<circle{kind} cx="{x}%" cy="{y}" r="{radius}"/>', f"{value:.4g} {units}{note}"))
    for index, point in enumerate(points):
        if point.status != "pass":
            sign, kind = ("✕", "bad") if point.failed else ("–", "other")  # noqa: RUF001
            if point.status == "unchecked":
                sign = "?"
            mark = text_at(frame.x(index), bottom - 2, sign, kind=kind)
            parts.append(linked(point, mark, point.status))
    label = "Median latency, ms" if units == "ms" else f"Median, {units}"
    return frame.svg(label if timed else "Never timed", _dates(points), parts, role="group")


def small_chart(series: Series, label: str, value_of: Callable[[Point], float | None]) -> Markup:
    """Draw another figure of a series, such as its memory, or nothing if no point has it."""
    known = [(index, value) for index, point in enumerate(series.points) if (value := value_of(point)) is not None]
    if not known:
        return Markup()
    frame = frame_for([value for _, value in known], len(series.points), 28, 112)
    spots = [(frame.x(index), frame.y(value)) for index, value in known]
    last = f'<circle cx="{spots[-1][0]}%" cy="{spots[-1][1]}" r="3"/>'
    return frame.svg(label, _dates(series.points), [frame.line(spots), last])


def _dates(points: Sequence[Point]) -> tuple[str, str]:
    return points[0].run.commit_date[:10], points[-1].run.commit_date[:10]
