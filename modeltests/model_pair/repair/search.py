"""Choose what to restore, by experiment. A unit is a number here, and a trial is a set of units that are restored."""

import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

Units = frozenset[int]
_RANKING_SHARE = 0.6  # of the time that is left
_MOST_ADVISED = 8
_LEAST_GAIN = 0.1  # the share of the error that a step of advice must take away
_LITTLE_LEFT = 0.2  # of the error; it ends the advice if the few samples are too kind to the candidate to fail it


class OutOfTime(Exception):
    """The time budget is spent."""


class Score(NamedTuple):
    """How a trial did."""

    error: float  # the root mean square of the samples' relative errors
    values: dict[str, float | None]  # of the metrics that are required
    meets: bool = False  # whether those values meet the requirements
    likely: bool = False  # whether the held-out samples would show that, if they were just like these
    safe: bool = False  # whether they would even if they were somewhat worse


class Trials(Protocol):
    """Makes and scores trials. Each may raise OutOfTime."""

    def score(self, restored: Units, *, quick: bool = False) -> Score:
        """Score a trial on the choosing samples, or on a few of them."""

    def seconds_left(self) -> float:
        """Say how much of the budget is left."""


def ranked(trials: Trials, units: Sequence[int], start: Units) -> list[int]:
    """Order the units by the harm that each does when it alone is in low precision, the worst first.

    If there is no time for a trial of each, neighbours are tried together, and the worst groups are then taken apart.
    """
    if len(units) < 2:
        return list(units)
    everything, harm = start.union(units), dict[int, float]()

    def measure(group: Sequence[int]) -> None:
        error = trials.score(everything.difference(group), quick=True).error
        harm.update(dict.fromkeys(group, error * error / len(group)))

    before = trials.seconds_left()
    reserve = before * (1 - _RANKING_SHARE)
    measure(units[:1])
    affordable = (trials.seconds_left() - reserve) / max(before - trials.seconds_left(), 1e-6)
    size = 1 if affordable >= len(units) else math.ceil(len(units) / max(2, affordable / 2))
    groups = [units[first : first + size] for first in range(1, len(units), size)]
    for group in groups:
        if trials.seconds_left() > reserve:
            measure(group)
    harm = dict.fromkeys(units, statistics.median(harm.values())) | harm
    for group in sorted(groups, key=lambda group: -harm[group[0]]):
        for unit in group:
            if len(group) > 1 and trials.seconds_left() > reserve:
                measure([unit])
    return sorted(units, key=lambda unit: -harm[unit])


def fewest(trials: Trials, units: Sequence[int], start: Units) -> dict[Units, Score]:
    """Search for the fewest units to restore beside `start`, and never all. Return the trials that were made."""
    tried: dict[Units, Score] = {}

    def is_safe(more: Sequence[int]) -> bool:
        restored = start.union(more)
        if restored not in tried:
            tried[restored] = trials.score(restored)
        return tried[restored].safe

    with suppress(OutOfTime):
        if not units or (start and is_safe([])):
            return tried
        order = ranked(trials, units, start)
        too_few, enough = 0, len(order)
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            too_few, enough = (too_few, middle) if is_safe(order[:middle]) else (middle, enough)
        if enough < len(order):
            chosen = order[:enough]
            for unit in reversed(chosen[:-1]):  # one that does harm alone may not matter among the others
                if is_safe(without := [each for each in chosen if each != unit]):
                    chosen = without
    return tried


def best(tried: dict[Units, Score]) -> Units | None:
    """Choose the safe trial that restores least, or else the most accurate of those that are likely to pass."""
    if safe := [restored for restored, score in tried.items() if score.safe]:
        return min(safe, key=len)
    likely = [restored for restored, score in tried.items() if score.likely]
    return min(likely, key=lambda restored: tried[restored].error, default=None)


def helpful_steps(trials: Trials, units: Sequence[int], start: Units) -> Iterator[tuple[Units, Score]]:
    """Yield the candidate as it is, and then each trial that restores more than the last and is clearly better."""

    def steps() -> Iterator[Units]:
        if start and units:
            yield start
        order = ranked(trials, units, start)
        for count in range(1, min(len(order), _MOST_ADVISED + 1)):
            yield start.union(order[:count])

    with suppress(OutOfTime):
        yield Units(), (first := trials.score(Units()))
        last = first
        for restored in steps():
            if (score := trials.score(restored)).error < last.error * (1 - _LEAST_GAIN):
                yield restored, (last := score)
                if score.meets and (not first.meets or score.error < first.error * _LITTLE_LEFT):
                    return
