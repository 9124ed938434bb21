"""Find steps in a series of timings that has spikes, and noise that drifts from one run to the next.

Spikes are dropped, a generous set of boundaries is drawn, and the weakest is removed until each one that is left
explains the series much better than correlated noise alone could.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Series = NDArray[Any]

MIN_EFFECT = 0.02
_LEAST_LEVEL, _LEAST_NEWEST = 5, 3  # points that it takes to make a level; the newest may be shorter
LEAST_POINTS = _LEAST_LEVEL + _LEAST_NEWEST
RECENT = 40  # points from which the noise of today is estimated
_WINDOW = 7
_SPIKE = 4.5  # standard deviations
_QUIETEST = 1e-3  # no series is taken to be steadier than this
_CANDIDATE, _EVIDENCE = 9.0, 16.0  # twice the log of a likelihood ratio
_SHORT_LIST = 10
_PLAUSIBLE = 6.0
_MOST_CORRELATION = 0.6


@dataclass(frozen=True)
class Step:
    """A lasting change of level in a series of timings, by position. `before` and `after` are the two levels."""

    index: int  # of the first point of the new level
    earliest: int  # it could be anywhere from here to `latest`
    latest: int
    before: float
    after: float


def find_steps(values: Sequence[float], min_effect: float = MIN_EFFECT) -> list[Step]:
    """Find each lasting change of at least `min_effect`, as a share, in timings that are listed oldest first."""
    if len(values) < LEAST_POINTS:
        return []
    logs = np.log(np.asarray(values, float))
    noise = max(_QUIETEST, 1.0483 * float(np.median(np.abs(np.diff(logs)))))  # the deviation, were the noise normal
    kept, series = _without_spikes(logs, noise)
    bounds = _pruned(series, [0, *_candidates(series, 0, len(series), noise), len(series)], math.log1p(min_effect))
    steps = []
    for start, index, end in zip(bounds, bounds[1:-1], bounds[2:], strict=False):
        gains = _gains(series, start, end)
        near = start + 1 + np.flatnonzero(gains >= gains[index - start - 1] - _PLAUSIBLE * noise**2)
        levels = (math.exp(float(np.mean(part))) for part in (series[start:index], series[index:end]))
        steps.append(Step(int(kept[index]), int(kept[near[0] - 1]) + 1, int(kept[near[-1]]), *levels))
    return steps


def night_spread(values: Sequence[float], steps: Sequence[Step] | None = None) -> float:
    """Estimate the relative standard deviation of the recent values, with their steps taken out.

    It is the larger of two estimates. The differences between neighbours show a noise that has two levels, and the
    distances from each level show one that drifts. It is then widened, by more the fewer values there are.
    """
    steps = find_steps(values) if steps is None else steps
    skipped = max(0, len(values) - RECENT)
    levels = np.split(np.log(values[skipped:]), [step.index - skipped for step in steps if step.index > skipped])
    jumps = np.sort(np.abs(np.concatenate([np.diff(level) for level in levels])))
    usual = jumps[-1 - max(2, len(jumps) // 10)]  # the few above it may be changes too brief to count as steps
    between = math.sqrt(float(np.mean(np.minimum(jumps, 2 * usual) ** 2)) / 2)
    around = 1.4826 * float(np.median(np.abs(np.concatenate([level - np.median(level) for level in levels]))))
    return max(_QUIETEST, between, around) * (1 + 4 / len(jumps))


def _without_spikes(logs: Series, noise: float) -> tuple[Series, Series]:
    """Return the places and values of the points that are no spikes. A spike is like neither side of it.

    Enough points in a row on one side are a level, however much they differ: spikes there take its median.
    """
    padded, far = np.pad(logs, _WINDOW, "symmetric"), _SPIKE * noise
    medians = np.sort(sliding_window_view(padded, _WINDOW), axis=1)[:, _WINDOW // 2]
    before, after = medians[: len(logs)], medians[_WINDOW + 1 :]
    spikes = np.minimum(np.abs(logs - before), np.abs(logs - after)) > far
    for count in range(_WINDOW, _LEAST_NEWEST - 1, -1):
        if np.abs(logs[-count:] - np.median(logs[-count:])).max() <= far:
            spikes[-count:] = False
            break
    else:
        spikes[1 - _LEAST_NEWEST :] |= np.abs(logs - before)[1 - _LEAST_NEWEST :] > far
    starts = len(logs) - _LEAST_NEWEST + 1
    ahead = sliding_window_view(np.pad(logs, (0, _LEAST_LEVEL), "edge"), _LEAST_LEVEL)[:starts] - before[:starts, None]
    values = logs.copy()
    for start in np.flatnonzero((ahead.min(axis=1) > far) | (ahead.max(axis=1) < -far)):
        level = slice(start, start + _LEAST_LEVEL)
        values[level][spikes[level]] = np.median(logs[level])
        spikes[level] = False
    return np.flatnonzero(~spikes), values[~spikes]


def _gains(series: Series, start: int, end: int) -> Series:
    """Return by how much a boundary before each point but the first would lower the sum of squares."""
    part = series[start:end] - series[start:end].mean()
    left = np.arange(1, len(part))
    gains = np.cumsum(part)[:-1] ** 2 * len(part) / (left * (len(part) - left))
    allowed = (left >= _LEAST_LEVEL) & (len(part) - left >= (_LEAST_NEWEST if end == len(series) else _LEAST_LEVEL))
    return np.where(allowed, gains, -1.0)


def _candidates(series: Series, start: int, end: int, noise: float) -> list[int]:
    if end - start < LEAST_POINTS or (gains := _gains(series, start, end)).max() < _CANDIDATE * noise**2:
        return []
    index = start + 1 + int(gains.argmax())
    return [*_candidates(series, start, index, noise), index, *_candidates(series, index, end, noise)]


def _pruned(series: Series, bounds: list[int], least: float) -> list[int]:
    while len(bounds) > 2:
        for place in range(1, len(bounds) - 1):  # each moves to where it fits best between its neighbours
            bounds[place] = _best_place(series, bounds, place)
        sizes = np.abs(np.diff([series[start:end].mean() for start, end in pairwise(bounds)]))
        if sizes.min() < least / 2:
            del bounds[1 + int(sizes.argmin())]
            continue
        fit = _misfit(series, bounds)
        evidence = np.array([_misfit(series, bounds[:n] + bounds[n + 1 :]) - fit for n in range(1, len(bounds) - 1)])
        doubtful = (evidence < _EVIDENCE) | (sizes < least)
        if not doubtful.any():
            break
        del bounds[1 + int(np.where(doubtful, evidence, np.inf).argmin())]
    return bounds


def _best_place(series: Series, bounds: list[int], place: int) -> int:
    """Choose where one boundary fits best. The sums of squares give a short list, and `_misfit` picks from it.

    Where noise is correlated, the jump itself tells more than the sums do.
    """
    start, gains = bounds[place - 1], _gains(series, bounds[place - 1], bounds[place + 1])
    likely = sorted(start + 1 + int(index) for index in np.argsort(-gains)[:_SHORT_LIST] if gains[index] >= 0)
    misfits = np.array([_misfit(series, [*bounds[:place], index, *bounds[place + 1 :]]) for index in likely])
    chances = np.cumsum(np.exp((misfits.min() - misfits) / 2))
    return likely[int(np.searchsorted(chances, chances[-1] / 2))]  # the median is nearer on average than the mode


def _misfit(series: Series, bounds: list[int]) -> float:
    """Return minus twice the log-likelihood of these levels, with noise in which each point follows the last."""
    lengths = np.diff(bounds)
    rest = series - np.repeat(np.add.reduceat(series, bounds[:-1]) / lengths, lengths)
    squares, products = float(rest @ rest) + len(rest) * _QUIETEST**2, float(rest[1:] @ rest[:-1])
    follows = min(_MOST_CORRELATION, max(0.0, products / squares))
    return len(rest) * math.log(squares * (1 + follows**2) - 2 * follows * products)
