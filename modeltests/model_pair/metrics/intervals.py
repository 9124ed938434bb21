"""Confidence intervals for a share, and for the ratio of two shares of the same samples."""

import math
from collections.abc import Callable
from statistics import NormalDist

TAIL = 0.025  # the chance that the truth lies beyond one end of an interval
_STEPS = 60  # of a bisection


def of_share(hits: float, count: float) -> tuple[float, float]:
    """Give Clopper and Pearson's exact interval. It keeps a width when every sample, or none, is a hit."""

    def lowest(k: float) -> float:
        return _crossing(lambda share: _beta(share, k, count - k + 1) >= TAIL, 0, k / count) if k > 0 else 0.0

    return lowest(hits), 1 - lowest(count - hits)


def of_paired_ratio(both: float, gained: float, lost: float, count: float) -> tuple[float, float]:
    """Give Nam and Blackwelder's score interval for (both + gained) / (both + lost), corrected for continuity.

    Only the samples on which the two sides differ widen it much, so it is far narrower than two separate intervals.
    """
    normal = NormalDist().inv_cdf(1 - TAIL)

    def lowest(gained: float, lost: float) -> float:
        def is_plausible(ratio: float) -> bool:
            either, a = both + gained + lost, count * (1 + ratio)
            b, c = (both + lost) * ratio**2 - (either + lost), lost * (1 - ratio) * either / count
            losing = (math.sqrt(max(0, b * b - 4 * a * c)) - b) / (2 * a)  # the likeliest share, given this ratio
            variance = a * losing + either * (ratio - 1)
            return both + gained - ratio * (both + lost) - (1 + ratio) / 4 <= normal * math.sqrt(max(0, variance))

        return 0.0 if is_plausible(0) else _crossing(is_plausible, 0, (both + gained) / (both + lost or 0.5))

    inverse = lowest(lost, gained)
    return lowest(gained, lost), 1 / inverse if inverse else math.inf


def _crossing(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Find, from below, where a condition starts to hold."""
    for _ in range(_STEPS):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return low


def _beta(x: float, a: float, b: float) -> float:
    """Give the distribution function of Beta(a, b), by its continued fraction in Lentz's form."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _beta(1 - x, b, a)
    front = math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x)) / a
    c, d = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    fraction = d
    for m in range(1, 100_000):
        for term in (m * (b - m) / (a + 2 * m - 1), -(a + m) * (a + b + m) / (a + 2 * m + 1)):
            term *= x / (a + 2 * m)
            c, d = 1 + term / c, 1 / (1 + term * d)
            fraction *= c * d
        if abs(c * d - 1) < 1e-12:
            break
    return front * fraction
