"""Read the history a model at a time, and judge each of its series."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, func, select

from modeltests.common.codec import decode
from modeltests.common.text import natural_order
from modeltests.history import grouping, tables
from modeltests.history.acceptance import Accepted, id_of_mean
from modeltests.history.judging import Judge, timed_points
from modeltests.history.means import Means
from modeltests.history.records import Concern, Nights, Point, Posted, Review, Series, Shift, Subject
from modeltests.history.steps import LEAST_POINTS
from modeltests.results.records import Environment


class History:
    """The stored runs, and a reader of their series. `stale_after` is in days."""

    def __init__(self, connection: Connection, min_effect: float, stale_after: float = 0.0) -> None:
        self._connection = connection
        runs = tables.runs.c
        query = select(*runs["number", "model_group", "branch", "commit_id", "commit_date", "started", "url"])
        rows = connection.execute(query.order_by(runs.commit_date, runs.started, runs.number))
        self.runs = [Posted(*map(_as_text, row)) for row in rows]
        self._by_number = {run.number: run for run in self.runs}
        self.order = {run.number: place for place, run in enumerate(self.runs)}
        rows = connection.execute(select(tables.environments))
        environments = {key: decode(Environment, json.loads(facts)) for key, facts in rows}
        self._subjects = {key: Subject(*facts) for key, *facts in connection.execute(select(tables.series))}
        self._workloads: dict[int, set[str]] = defaultdict(set)
        self._files: dict[int, str] = {}
        for key, workload in connection.execute(select(tables.workloads)):
            if workload.startswith(tables.FILES):
                self._files[key] = workload.removeprefix(tables.FILES)
            else:
                self._workloads[key].add(workload)
        self._judge = Judge(Nights(self.runs, stale_after), environments, Accepted(connection), min_effect, 1)

    def review(self, branch: str | None = None, show: Callable[[list[Series]], None] = lambda model: None) -> Review:
        """Judge every series and every mean. `show` is given the series of each model in turn, then the means."""
        means, judged, counts = Means(self._judge.nights), [], Counter[str | None]()
        shifts, concerns = list[Shift](), list[Concern]()

        def take(model: list[Series]) -> None:
            show(model)
            shifts.extend(shift for series in model for shift in series.shifts)
            concerns.extend(concern for series in model for concern in series.concerns)

        for model in self.models(branch):
            take(model)
            for series in model:
                means.add(series)
                counts[series.standing] += 1
                if series.has_timings or series.earlier_ms:
                    judged.append(not series.replaced and can_be_judged(series))
        found = [each for each in means.series() if len(each.points) >= LEAST_POINTS]
        judge = replace(self._judge, comparisons=len(found))
        averaged = [judge.judged(each, [id_of_mean(each.subject)]) for each in found]
        take(averaged)
        not_cleared = [each.standing for each in averaged if each.standing in ("worse", "undecided")]
        counts.update(not_cleared)
        tally = {standing: count for standing, count in counts.items() if standing}
        return Review(grouping.group_shifts(shifts), grouping.group_concerns(concerns), tally, len(not_cleared), judged)

    def models(self, branch: str | None = None) -> Iterator[list[Series]]:
        """Yield the judged series of each model."""
        by_model: dict[tuple[str, str], list[int]] = defaultdict(list)
        for key, subject in self._subjects.items():
            if branch in (None, subject.branch):
                by_model[subject.suite, subject.case].append(key)
        distinct = {replace(self._subjects[key], content="") for keys in by_model.values() for key in keys}
        judge = replace(self._judge, comparisons=len(distinct))
        for model in sorted(by_model, key=lambda model: (model[0], natural_order(model[1]))):
            points = self._points(by_model[model])
            found = [
                judge.judged(series, keys)
                for alike in _joined(self._subjects, self._workloads, self._files, points)
                for series, keys in self._series(alike, points)
            ]
            found.sort(key=lambda each: (each.subject.branch, each.subject.label, -self._place(each.points[-1])))
            yield found

    def _series(self, alike: list[list[int]], points: dict[int, list[Point]]) -> Iterator[tuple[Series, list[int]]]:
        """Yield series that differ only in content, with their ids. An earlier one is marked as replaced."""
        night, found = self._judge.nights.of, []
        for group in alike:
            keys = sorted(group, key=lambda key: (not self._subjects[key].content, -self._place(points[key][-1])))
            merged = sorted((point for key in keys for point in points[key]), key=self._place)
            found.append((Series(self._subjects[keys[0]], merged), keys))
        for series, keys in found:
            last = night[series.points[-1].run.number]
            replaced = any(night[each.points[-1].run.number] > last for each, _ in found)
            yield replace(series, replaced=replaced, earlier_ms=self._timing_before(series, found)), keys

    def _timing_before(self, series: Series, alike: list[tuple[Series, list[int]]]) -> float | None:
        """Give the last timing that another of these series had before this one began."""
        start = self._place(series.points[0])
        timed = (point for other, _ in alike if other is not series for point in other.points if point.latency_ms)
        last = max((point for point in timed if self._place(point) < start), key=self._place, default=None)
        return last.latency_ms if last else None

    def _points(self, keys: list[int]) -> dict[int, list[Point]]:
        row, rounding, points = tables.results.c, tables.roundings.c, defaultdict(list)
        memory = func.coalesce(row.gpu_mib, row.host_mib)
        outcome = row["series", "run", "environment", "status", "failed"]
        query = select(*outcome, row.median_ms, memory, row.tolerance_used, row.unstable, rounding.ratio, row.message)
        query = query.outerjoin(tables.roundings, (rounding.series == row.series) & (rounding.run == row.run))
        for key, run, *rest in self._connection.execute(query.where(row.series.in_(keys))):
            points[key].append(Point(self._by_number[run], *rest))
        return {key: sorted(each, key=self._place) for key, each in points.items()}

    def _place(self, point: Point) -> int:
        return self.order[point.run.number]


def _joined(
    subjects: Mapping[int, Subject],
    workloads: Mapping[int, set[str]],
    files: Mapping[int, str],
    points: Mapping[int, list[Point]],
) -> list[list[list[int]]]:
    """Sort the ids of stored series into those that differ only in content, and each of these into whole series.

    Stored series are one if they share a workload. One with no timings may hold results that ended before their files
    were read, or their inputs drawn. It joins the one that was posted to last, of those that its content allows.
    """
    alike: dict[Subject, list[list[int]]] = defaultdict(list)
    for key in points:
        groups, own = alike[replace(subjects[key], content="")], workloads.get(key, set())
        shared = [group for group in groups if own and any(own & workloads.get(other, set()) for other in group)]
        groups[:] = [*(group for group in groups if group not in shared), [key, *(n for each in shared for n in each)]]
    for groups in alike.values():
        groups.sort(key=lambda group: max(point.run.number for key in group for point in points[key]))
        for group in list(groups):
            if any(point.latency_ms for key in group for point in points[key]):
                continue
            contents = {subjects[key].content for key in group} - {""}
            others = (other for other in groups if other is not group)
            if fitting := [
                other for other in others if not contents or any(files.get(key) in contents for key in other)
            ]:
                groups.remove(group)
                fitting[-1] += group
    return list(alike.values())


def can_be_judged(series: Series) -> bool:
    """Say whether a series has enough timings to show a step, and one in its latest run."""
    return bool(series.points[-1].latency_ms) and len(timed_points(series.points)) >= LEAST_POINTS


def _as_text(cell: Any) -> Any:
    """Write a stored time as the records do, and leave any other cell as it is."""
    return f"{cell.isoformat()}Z" if isinstance(cell, datetime) else cell
