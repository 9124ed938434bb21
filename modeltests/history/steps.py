"""Find steps in a series of timings that has spikes, and noise that drifts from one run to the next.

Spikes are dropped, a generous set of boundaries is drawn, and the weakest is removed until each one that is left
explains the series much better than correlated noise alone could.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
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
_SPIKE, _APART = 4.5, 2.5  # standard deviations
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
    left: int  # the first point that is not of the old level
    arrived: int  # the first that is of the new one; it is later if the change came in parts


def find_steps(values: Sequence[float], min_effect: float = MIN_EFFECT) -> list[Step]:
    """Find each lasting change of at least `min_effect`, as a share, in timings that are listed oldest first."""
    if len(values) < LEAST_POINTS:
        return []
    logs = np.log(np.asarray(values, float))
    noise = max(_QUIETEST, 1.0483 * float(np.median(np.abs(np.diff(logs)))))  # the deviation, were the noise normal
    kept, series = _without_spikes(logs, noise)
    bounds = _pruned(series, [0, *_candidates(series, 0, len(series), noise), len(series)], math.log1p(min_effect))
    places = [0, *kept[bounds[1:-1]].tolist(), len(logs)]
    far = max(_APART * noise, math.log1p(min_effect))
    changes = [_change(logs, *three, far) for three in zip(places, places[1:], places[2:], strict=False)]
    parts = np.split(series, np.searchsorted(kept, [index for _, index, _ in changes]))
    levels = [math.exp(float(part.mean())) for part in parts]
    steps = []
    for number, (left, index, arrived) in enumerate(changes):
        start, bound, end = bounds[number : number + 3]
        gains = _gains(series, start, end)
        near = start + 1 + np.flatnonzero(gains >= gains[bound - start - 1] - _PLAUSIBLE * noise**2)
        earliest, latest = min(left, int(kept[near[0] - 1]) + 1), max(arrived, int(kept[near[-1]]))
        steps.append(Step(index, earliest, latest, levels[number], levels[number + 1], left, arrived))
    return steps


def _change(logs: Series, start: int, index: int, end: int, far: float) -> tuple[int, int, int]:
    """Give a step's `left`, `index` and `arrived`, from the points beside its boundary that are `far` off their level.

    Two steps that are too close to have a level between them leave such points.
    """
    settled = min(index + _LEAST_LEVEL, end - _LEAST_NEWEST) if end == len(logs) else index
    before, after = np.median(logs[start:index]), np.median(logs[settled:end])
    sign = np.sign(after - before)

    def count(distances: Series) -> int:
        """Count the first points that are mostly far, leaving enough to make the level."""
        votes = np.minimum(distances[: min(_WINDOW, len(distances) - _LEAST_NEWEST)], 2 * far) - far
        return int(np.cumsum([0, *votes]).argmax())

    left = index - count(sign * (logs[start:index][::-1] - before))
    arrived = index + count(sign * (after - logs[index:end]))
    if abs(after - before) > 2 * far and np.all(np.abs(logs[left:arrived] - after) <= far):
        return left, left, left
    return left, index, arrived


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


class _Fit:
    """How well levels explain a series whose noise follows from point to point.

    It works from running sums, so trying a boundary costs the same however long the series is.
    """

    def __init__(self, series: Series) -> None:
        self.series = series = series - series.mean()
        padded = np.pad(series, 1)
        self._sums = np.cumsum(padded[:-1])
        self._neighbours = np.cumsum(np.pad(padded[:-2] + padded[2:], (1, 0)))
        self._squares = float(series @ series) + len(series) * _QUIETEST**2
        self._products = float(series[1:] @ series[:-1])

    def means(self, bounds: Series) -> Series:
        """Give the level between each two bounds, or zero where they are equal."""
        sums, lengths = self._sums[bounds], bounds[..., 1:] - bounds[..., :-1]
        return np.asarray((sums[..., 1:] - sums[..., :-1]) / np.maximum(lengths, 1))

    def misfits(self, bounds: Series, old: Series, new: Series) -> Series:
        """Return minus twice the log-likelihood of the bounds, with each row of `new` in place of the stretch `old`."""
        squares, products = self._explained(bounds[None]) - self._explained(old) + self._explained(new)
        squares, products = self._squares - squares, self._products - products
        follows = np.minimum(_MOST_CORRELATION, np.maximum(0.0, products / squares))
        return np.asarray(len(self.series) * np.log(squares * (1 + follows**2) - 2 * follows * products))

    def _explained(self, rows: Series) -> Series:
        """Give what each row's levels take from the sum of squares, and from that of the products of neighbours."""
        means, lengths, neighbours = self.means(rows), rows[:, 1:] - rows[:, :-1], self._neighbours[rows]
        within = means * (neighbours[:, 1:] - neighbours[:, :-1] - (lengths - 1) * means)
        across = means[:, 1:] * means[:, :-1]
        return np.array([(lengths * means**2).sum(axis=1), within.sum(axis=1) - across.sum(axis=1)])


def _around(bounds: Series, places: Series) -> Series:
    """Give a row for each place, of its boundary and the two on either side: all that a change there bears on."""
    return bounds.take(places[:, None] + np.arange(-2, 3), mode="clip")


def _pruned(series: Series, candidates: list[int], least: float) -> list[int]:
    fit, bounds = _Fit(series), np.array(candidates)
    unsettled = np.ones(len(bounds), bool)  # whether a neighbour has moved or gone since the boundary was placed
    while len(bounds) > 2:
        for place in 1 + np.flatnonzero(unsettled[1:-1]):
            if (best := _best_place(fit, bounds, int(place))) != bounds[place]:
                bounds[place], unsettled[place - 1 : place + 2] = best, True
            unsettled[place] = False
        sizes = np.abs(np.diff(fit.means(bounds)))
        weakest = sizes.argmin()
        if sizes[weakest] >= least / 2:
            rows = _around(bounds, np.arange(1, len(bounds) - 1))
            evidence = fit.misfits(bounds, rows, rows[:, [0, 1, 3, 4]]) - fit.misfits(bounds, rows[:1], rows[:1])
            doubtful = (evidence < _EVIDENCE) | (sizes < least)
            if not doubtful.any():
                break
            weakest = np.where(doubtful, evidence, np.inf).argmin()
        unsettled[weakest : weakest + 3] = True
        bounds, unsettled = np.delete(bounds, weakest + 1), np.delete(unsettled, weakest + 1)
    return [int(each) for each in bounds]


def _best_place(fit: _Fit, bounds: Series, place: int) -> int:
    """Choose where one boundary fits best. The sums of squares give a short list, and the misfit picks from it.

    Where noise is correlated, the jump itself tells more than the sums do.
    """
    start, gains = bounds[place - 1], _gains(fit.series, bounds[place - 1], bounds[place + 1])
    best = np.argsort(-gains)[:_SHORT_LIST]
    likely = np.sort(start + 1 + best[gains[best] >= 0])
    old = _around(bounds, np.array([place]))
    new = old.repeat(len(likely), axis=0)
    new[:, 2] = likely
    misfits = fit.misfits(bounds, old, new)
    chances = np.cumsum(np.exp((misfits.min() - misfits) / 2))
    return int(likely[np.searchsorted(chances, chances[-1] / 2)])  # the median is nearer on average than the mode
