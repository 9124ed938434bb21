"""Whether one latency differs from another by more than noise, and by enough to matter."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from modeltests.results.records import Timing

MIN_EFFECT = 0.05
_ALPHA = 0.05  # the chance of any false alarm in a whole comparison
_HALF_WIDTHS = 2.262  # standard errors in half of a timing's own interval
_BETWEEN_PROCESSES = {"end-to-end": 0.02}  # what one timing cannot see of itself
_ON_THE_DEVICE = 0.005


@dataclass(frozen=True)
class Ratio:
    """New over base, with an interval that allows for the number of comparisons."""

    value: float
    low: float
    high: float

    def effect(self, min_effect: float) -> str | None:
        """None if the two are the same for all that matters."""
        if self.value >= 1 + min_effect:
            return "worse" if self.low > 1 else "inconclusive"
        if self.value <= 1 / (1 + min_effect):
            return "better" if self.high < 1 else "inconclusive" if self.high > 1 + min_effect else None
        return "inconclusive" if self.high > 1 + 3 * min_effect else None

    def __str__(self) -> str:
        return f"{self.value - 1:+.1%} ({self.low - 1:+.1%} to {self.high - 1:+.1%})"


def of_timings(base: Timing, new: Timing, comparisons: int) -> Ratio:
    error = math.hypot(_relative_error(base), _relative_error(new))
    margin = statistics.NormalDist().inv_cdf(1 - _ALPHA / comparisons) * error
    return _around(math.log(new.latency_ms.median / base.latency_ms.median), margin)


def of_rounds(ratios: Sequence[float], comparisons: int, alpha: float = _ALPHA) -> Ratio:
    """From independent pairs of processes. One ratio in five at either end is pulled in, as Yuen's test does."""
    logs, cut = sorted(map(math.log, ratios)), len(ratios) // 5
    middle = logs[cut : len(logs) - cut]
    spread = statistics.stdev([middle[0]] * cut + middle + [middle[-1]] * cut)
    error = spread * math.sqrt((len(logs) - 1) / (len(middle) * (len(middle) - 1)))
    return _around(statistics.fmean(middle), _student(1 - alpha / comparisons, len(middle) - 1) * error)


def _relative_error(timing: Timing) -> float:
    latency = timing.latency_ms
    if latency.median_low is not None and latency.median_high is not None:
        own = (latency.median_high - latency.median_low) / 2 / _HALF_WIDTHS
    else:  # from the spread of the samples, which takes them to be independent
        own = max(0.0, latency.p90 - latency.median) / math.sqrt(max(1, latency.samples))
    return math.hypot(own / latency.median, _BETWEEN_PROCESSES.get(timing.mode, _ON_THE_DEVICE))


def _around(centre: float, margin: float) -> Ratio:
    return Ratio(*(math.exp(min(50, centre + side * margin)) for side in (0, -1, 1)))


def _student(probability: float, freedom: int) -> float:
    """Student's quantile, by an approximation that is good to a few percent from three degrees of freedom."""
    normal = statistics.NormalDist().inv_cdf(probability)
    return math.sqrt(freedom * math.expm1(normal**2 * (freedom - 1.5) / (freedom - 1) ** 2))
