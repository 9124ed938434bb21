"""The decision that every gate makes about a latency: worse, better, not worse, or undecided."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from modeltests.results.changes import Effect

MIN_EFFECT = 0.05
ALPHA = 0.005  # the chance of a false alarm among all the pairs of a comparison, and again among its targets
MOST_EXPLAINED = 2.9  # times; no disturbance is taken to explain a larger slowdown, nor the noise of one comparison
_REACH = 0.03  # the noise of N comparisons reaches further, by N to this power: 3.6 times for 2,000
_CONFIDENCE = 0.95  # with which a slowdown must be ruled out
_RULED_OUT = 3  # times the smallest slowdown that counts


@dataclass(frozen=True)
class Ratio:
    """A new latency over its base, with an interval that allows for the number of comparisons."""

    value: float
    low: float
    high: float
    ceiling: float | None = None  # like `high`, but for this comparison alone: many of them do not make one less safe

    def effect(self, min_effect: float) -> Effect | None:
        """Decide what the ratio shows. None means that it is merely not worse."""
        if self.value >= 1 + min_effect:
            return Effect.WORSE if self.low > 1 else Effect.UNDECIDED
        if self.value <= 1 / (1 + min_effect) and self.high < 1:
            return Effect.BETTER
        return Effect.UNDECIDED if (self.ceiling or self.high) > 1 + _RULED_OUT * min_effect else None

    def __str__(self) -> str:
        if self.value >= 2:
            return f"{self.value:.3g} times ({self.low:.3g} to {self.high:.3g})"
        return f"{self.value - 1:+.1%} ({self.low - 1:+.1%} to {self.high - 1:+.1%})"


@dataclass(frozen=True)
class Estimate:
    """What is known of the logarithm of a ratio, before the number of comparisons is."""

    centre: float
    error: float  # the standard error that is this estimate's own
    freedom: float = 30  # Student's degrees; the default allows for tails that are a little heavier than normal
    drift: float = 0.0  # a further standard error that all pairs of the two runs share, so that no mean lessens it
    base_disturbance: float = 0.0  # the most that disturbances could have added to each side
    new_disturbance: float = 0.0

    def ratio(self, comparisons: int, alpha: float = ALPHA) -> Ratio:
        """Give the interval. A disturbance only ever adds time, so it widens one end."""
        error = math.hypot(self.error, self.drift)
        margin, own = (student(level, self.freedom) * error for level in (1 - alpha / comparisons, _CONFIDENCE))
        most = math.log(MOST_EXPLAINED)
        below = max(min(margin + self.new_disturbance, most), min(margin, most + _REACH * math.log(comparisons)))
        ends = (0, -below, margin + self.base_disturbance, own + self.base_disturbance)
        return Ratio(*(math.exp(min(50, self.centre + end)) for end in ends))


def geometric_mean(estimates: Sequence[Estimate]) -> Estimate:
    """Combine the pairs of one target. Disturbances that both runs had alike cancel out."""
    disturbance = statistics.fmean(each.new_disturbance - each.base_disturbance for each in estimates)
    return Estimate(
        centre=statistics.fmean(each.centre for each in estimates),
        error=math.hypot(*(each.error for each in estimates)) / len(estimates),
        freedom=min(Estimate.freedom, min(each.freedom for each in estimates) * math.sqrt(len(estimates))),
        drift=statistics.fmean(each.drift for each in estimates),
        base_disturbance=max(0.0, -disturbance),
        new_disturbance=max(0.0, disturbance),
    )


def from_rounds(ratios: Sequence[float]) -> Estimate:
    """Estimate from independent pairs of processes. One ratio in five at either end is pulled in, as in Yuen's test."""
    logs, cut = sorted(map(math.log, ratios)), len(ratios) // 5
    middle = logs[cut : len(logs) - cut]
    spread = statistics.stdev([middle[0]] * cut + middle + [middle[-1]] * cut)
    error = spread * math.sqrt((len(logs) - 1) / (len(middle) * (len(middle) - 1)))
    return Estimate(statistics.fmean(middle), error, len(middle) - 1)


def student(probability: float, freedom: float) -> float:
    """Give Student's quantile, by an approximation that is good to a few percent from three degrees of freedom."""
    normal = statistics.NormalDist().inv_cdf(probability)
    return math.sqrt(freedom * math.expm1(normal**2 * (freedom - 1.5) / (freedom - 1) ** 2))
