"""Follow the geometric mean of each target's models over time.

Each night's figure is the mean of how far its models are from their own levels, so one that joins or leaves does not
move it. A model starts a new level at a step of its own, which is reported already.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeltests.history.records import Nights, Point, Series, Subject
from modeltests.results.changes import MEAN

_LEAST_MODELS = 3
_SETTLED = 5  # nights that a model must have run before its level is used
_Member = tuple[NDArray[Any], NDArray[Any], list[int]]  # its nights, the logs of its timings, and the nights of steps


def mean_of(subject: Subject) -> Subject:
    """Name the mean that a series counts in."""
    return replace(subject, suite="", case=MEAN, content="")


class Means:
    """A collector of the models' series, which then works out the series of their means."""

    def __init__(self, nights: Nights) -> None:
        self._nights = nights
        self._members: dict[Subject, list[_Member]] = defaultdict(list)
        self._samples: dict[Subject, dict[int, Point]] = defaultdict(dict)  # for each night's run and environment

    def add(self, series: Series) -> None:
        """Count a judged series in its mean."""
        night, subject = self._nights.of, mean_of(series.subject)
        if timed := {night[each.run.number]: each for each in series.points if (each.latency_ms or 0) > 0}:
            logs = np.log(np.array([each.latency_ms for each in timed.values()], np.float32))
            steps = [night[shift.first_after.number] for shift in series.shifts]
            self._members[subject].append((np.fromiter(timed, np.int32), logs, steps))
            self._samples[subject].update(timed)

    def series(self) -> Iterator[Series]:
        """Yield the series of each mean. A new one starts where too few models carry on."""
        for subject, members in self._members.items():
            nights = sorted(samples := self._samples[subject])
            logs = np.full((len(nights), len(members)), np.nan, np.float32)
            stepped = np.zeros(logs.shape, bool)
            for column, (own, values, steps) in enumerate(members):
                logs[np.searchsorted(nights, own), column] = values
                stepped[np.searchsorted(nights, steps), column] = True
            for stretch in _stretches(logs, stepped):
                timed = ((samples[nights[row]], ms) for row, ms in stretch.items())
                points = [Point(each.run, each.environment, "pass", False, ms, None, None, False) for each, ms in timed]
                yield Series(subject, points, models=int(np.isfinite(logs[max(stretch)]).sum()))


def _stretches(logs: NDArray[Any], stepped: NDArray[Any]) -> list[dict[int, float]]:
    """Give the mean in ms by row, for each stretch of rows that share enough models."""
    found: list[dict[int, float]] = []
    sums, counts = np.zeros(logs.shape[1]), np.zeros(logs.shape[1])  # of each model's distances from the mean
    for row, values in enumerate(logs):
        sums[stepped[row]] = counts[stepped[row]] = 0
        if (present := np.isfinite(values)).sum() < _LEAST_MODELS:
            continue
        known = present & (counts >= (min(_SETTLED, len(found[-1])) if found else 1))
        if known.sum() < _LEAST_MODELS:
            known = present & (counts > 0)
        if known.sum() < _LEAST_MODELS:
            found.append({})
            sums[:] = counts[:] = 0
            mean = float(values[present].mean())
        else:
            mean = float(np.mean(values[known] - sums[known] / counts[known]))
        sums[present] += values[present] - mean
        counts[present] += 1
        found[-1][row] = float(np.exp(mean))
    return found
