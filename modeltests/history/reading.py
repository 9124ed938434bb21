"""Read the history a model at a time, with the steps in each of its series."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from sqlalchemy import Connection, func, select

from modeltests.common.codec import decode
from modeltests.common.text import natural_order
from modeltests.history import schema
from modeltests.history.comparison import environment_changes
from modeltests.history.steps import LEAST_POINTS, Step, find_steps
from modeltests.results.records import Environment
from modeltests.results.trends import Point, Posted, Series, Shift, Subject

_NEARBY = 2  # points by which a step may move as more runs come in, and still be the one that was accepted


class History:
    def __init__(self, connection: Connection, min_effect: float) -> None:
        self._connection, self._min_effect = connection, min_effect
        runs = schema.runs.c
        self.runs = [
            Posted(
                row.number,
                row.model_group,
                row.branch,
                row.commit_id,
                _text(row.commit_date),
                _text(row.started),
                row.url,
            )
            for row in connection.execute(select(schema.runs).order_by(runs.commit_date, runs.started, runs.number))
        ]
        self._by_number = {run.number: run for run in self.runs}
        self.order = {run.number: place for place, run in enumerate(self.runs)}
        self._environments = {
            key: decode(Environment, json.loads(facts))
            for key, facts in connection.execute(select(schema.environments))
        }
        self._accepted: dict[int, dict[int, float]] = defaultdict(dict)
        for row in connection.execute(select(schema.accepted)):
            self._accepted[row.series][row.run] = row.level_ms

    def models(self, branch: str | None = None) -> Iterator[list[Series]]:
        """The series of each model."""
        by_model: dict[tuple[str, str], dict[int, Subject]] = defaultdict(dict)
        for key, *facts in self._connection.execute(select(schema.series)):
            subject = Subject(*facts)
            if branch in (None, subject.branch):
                by_model[subject.suite, subject.case][key] = subject
        for model in sorted(by_model, key=lambda model: (model[0], natural_order(model[1]))):
            subjects, points = by_model[model], self._points(list(by_model[model]))
            found = [
                Series(subjects[key], each, self._shifts(key, subjects[key], each)) for key, each in points.items()
            ]
            yield sorted(
                found,
                key=lambda each: (each.subject.branch, each.subject.label, -self.order[each.points[-1].run.number]),
            )

    def _points(self, keys: list[int]) -> dict[int, list[Point]]:
        row, points = schema.results.c, defaultdict(list)
        memory = func.coalesce(row.gpu_mib, row.host_mib)
        query = select(
            row.series,
            row.run,
            row.environment,
            row.status,
            row.failed,
            row.median_ms,
            memory,
            row.tolerance_used,
            row.unstable,
        )
        for key, run, *rest in self._connection.execute(query.where(row.series.in_(keys))):
            points[key].append(Point(self._by_number[run], *rest))
        return {key: sorted(each, key=lambda point: self.order[point.run.number]) for key, each in points.items()}

    def _shifts(self, key: int, subject: Subject, points: Sequence[Point]) -> list[Shift]:
        timed = _timed(points)
        steps = find_steps([point.latency_ms or 0.0 for point in timed], self._min_effect)
        return [
            Shift(
                series=key,
                subject=subject,
                last_before=timed[step.index - 1].run,
                first_after=timed[step.index].run,
                span=(timed[step.earliest].run, timed[step.latest].run),
                before_ms=step.before,
                after_ms=step.after,
                changed=self._changed(step, timed),
                state=self._state(key, step, steps[number:], timed),
            )
            for number, step in enumerate(steps)
        ]

    def _changed(self, step: Step, timed: list[Point]) -> list[str]:
        changes = environment_changes(*(self._environment(timed[n]) for n in (step.earliest - 1, step.latest)))
        shaky = not timed[step.index - 1].unstable and all(each.unstable for each in timed[step.index :][:3])
        return changes + ["the timings became unstable"] * shaky

    def _environment(self, point: Point) -> Environment:
        return self._environments.get(point.environment, Environment())

    def _state(self, key: int, step: Step, later: list[Step], timed: list[Point]) -> str:
        if step.after < step.before:
            return "faster"
        if min(each.after for each in later) < step.before * (1 + self._min_effect):
            return "recovered"
        near = timed[max(0, min(step.earliest, step.index - _NEARBY)) : max(step.latest, step.index + _NEARBY) + 1]
        level = max(self._accepted[key].get(point.run.number, 0.0) for point in near)
        return "accepted" if step.after <= level * (1 + 2 * self._min_effect) else "open"


def can_be_judged(series: Series) -> bool:
    return len(_timed(series.points)) >= LEAST_POINTS and bool(series.points[-1].latency_ms)


def _timed(points: Sequence[Point]) -> list[Point]:
    """A run that was resumed and posted again repeats its timings, and each counts once."""
    timed = (point for point in points if point.latency_ms and point.latency_ms > 0)
    return list({(point.run.commit, point.latency_ms): point for point in timed}.values())


def _text(moment: datetime) -> str:
    return f"{moment.isoformat()}Z"
