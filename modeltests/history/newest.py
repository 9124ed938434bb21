"""Judge the newest timings of a series, which are too few to make a step."""

import math
import statistics
from collections.abc import Sequence

from modeltests.history.steps import LEAST_POINTS, Step, night_spread
from modeltests.results import ratios
from modeltests.results.ratios import MOST_EXPLAINED, Estimate

_LEVEL = 20  # points that make the level before
_DOUBLING, _STEADY = 1.8, 0.08  # a doubling less its noise; and a spread that is far too small to explain one
_MEDIAN = math.pi / 2  # the variance of a median, over that of a mean


def sudden_step(values: Sequence[float], steps: Sequence[Step], *, disturbed: bool = True) -> list[Step]:
    """Find, after the last of `steps`, a lasting slowdown that no noise explains. One timing on each side is enough.

    In a series that is known to be steady, a doubling is such a slowdown, unless its newest timing was `disturbed`.
    """
    start = steps[-1].index if steps else 0
    if not values or values[-1] <= _DOUBLING * min(values[start:]):
        return []
    steady = len(values) > LEAST_POINTS and not disturbed and night_spread(values[:-1], steps) < _STEADY
    least = _DOUBLING if steady else MOST_EXPLAINED
    for index in range(start + 1, len(values)):
        level = statistics.median(values[max(start, index - _LEVEL) : index])
        if min(values[index:]) > least * level:
            return [Step(index, index, index, level, statistics.geometric_mean(values[index:]))]
    return []


def doubt(
    values: Sequence[float], steps: Sequence[Step], min_effect: float, comparisons: int
) -> tuple[str, int, str] | None:
    """Say why the newest timings are not cleared: "unconfirmed" or "noisy", how many they are, and by what ratio.

    A timing within the noise is cleared as in `compare`, whose smallest effect is the least that one run can resolve.
    """
    current, spread = values[steps[-1].index if steps else 0 :], night_spread(values, steps)

    def ratio(count: int) -> ratios.Ratio:
        before = current[-count - _LEVEL : -count]
        centre = math.log(statistics.geometric_mean(current[-count:]) / statistics.median(before))
        return Estimate(centre, spread * math.sqrt(1 / count + _MEDIAN / len(before))).ratio(comparisons)

    if len(current) < 2:  # it is a sudden step, and a finding already
        return None
    last = ratio(1)
    if len(current) > 2 and (both := ratio(2)).effect(min_effect) == "worse":
        alike = min(current[-2:]) / statistics.geometric_mean(current[-2:]) > 1 / math.sqrt(both.value)
        if alike:  # or only one of the two is slower
            return "unconfirmed", 2, str(both)
    if last.effect(min_effect) == "worse":
        return "unconfirmed", 1, str(last)
    if last.effect(max(min_effect, ratios.MIN_EFFECT)) == "inconclusive":
        return "noisy", 1, str(last)
    return None
