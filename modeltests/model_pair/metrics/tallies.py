"""Running totals from which a metric follows. None grows with the number of samples."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Protocol

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.model_pair.metrics import intervals
from modeltests.model_pair.records import Metric
from modeltests.results.ratios import student

FEWEST_FOR_A_MEAN = 30  # samples; fewer say too little of the spread
MOST_DECIBELS = 200.0  # stands for no error at all, since JSON has no infinity
_MOST_LOG = 700.0  # of a float


class Tally(Protocol):
    """What is kept of the samples for one metric."""

    def metric(self, count: int | None = None) -> Metric:
        """Give the metric. With `count`, give what that many samples like these would show."""


class Share:
    """The share of hits. A sample with several rows may be part of a hit.

    While most samples are all or nothing, their rows may fail together, so each counts as one coin. Otherwise a
    sample's share is a figure like any other. It always is for `windows` of text, in which no row feeds the next.
    """

    def __init__(self, *, windows: bool = False) -> None:
        self.count, self.hits = 0, 0.0
        self._windows, self._mean, self._partial, self._rows = windows, Mean(0, 1), 0, 0

    def add(self, hits: Tensor, rows: int = 1) -> None:
        """Count samples of so many rows, each as a number from 0 to 1."""
        self.count, self.hits = self.count + len(hits), self.hits + float(hits.sum())
        self._partial += int(((hits > 0) & (hits < 1)).sum())
        self._rows += rows * len(hits)
        self._mean.add(hits)

    def is_a_mean(self, count: int) -> bool:
        """Say whether so many samples like these have the interval of a mean."""
        return count >= FEWEST_FOR_A_MEAN and (self._windows or 2 * self._partial > self.count)

    def metric(self, count: int | None = None) -> Metric:
        """Give the share with its exact interval, or with a mean's, which is never narrower than the rows allow."""
        if not self.count:
            return Metric(None, 0.0, 1.0)
        share, count = self.hits / self.count, count or self.count
        if not self.is_a_mean(count):
            return Metric(share, *intervals.of_share(share * count, count), count)
        mean = self._mean.metric(count, skew=1 + (2 * share - 1) ** 2)  # shares are skewed only near 0 and 1
        rows = count * self._rows / self.count
        low, high = intervals.of_share(share * rows, rows)
        return Metric(share, min(low, mean.low or 0), max(high, mean.high or 0), count)


class PairedRatio:
    """The candidate's hits over the base's, on the same samples."""

    def __init__(self, base: Share) -> None:
        """Take the tally of the base's hits, which the caller keeps."""
        self.count, self.cells = 0, np.zeros(3)
        self._base, self._gain, self._rows = base, Mean(-1, 1), 0

    def add(self, base: Tensor, new: Tensor) -> None:
        """Count samples. Each has a row of booleans on either side."""
        self.count += len(base)
        self.cells += [cell.mean(axis=1).sum() for cell in (base & new, new & ~base, base & ~new)]
        self._gain.add(new.mean(axis=1) - base.mean(axis=1))
        self._rows += base.size

    def metric(self, count: int | None = None) -> Metric:
        """Give the ratio, which has no value if the base has no hit."""
        count = count or self.count
        both, gained, lost = map(float, self.cells * (count / max(self.count, 1)))
        if not both + lost:
            return Metric(None, 0.0, None, count)
        if self._base.is_a_mean(count):
            rows, gain, base = self._rows / self.count, self._gain.metric(count), self._base.metric(count)
            ends = [
                1 + (each or 0) / (hits or 1e-9) for each in (gain.low, gain.high) for hits in (base.low, base.high)
            ]
            ends += intervals.of_paired_ratio(both * rows, gained * rows, lost * rows, count * rows)
            low, high = max(0.0, min(ends)), max(ends)
        else:
            low, high = intervals.of_paired_ratio(both, gained, lost, count)
        return Metric((both + gained) / (both + lost), low, _finite(high), count)


class Mean:
    """The mean of a figure that lies between two bounds, which may be infinite."""

    def __init__(self, least: float = -math.inf, most: float = math.inf) -> None:
        self._bounds, self._extremes = (least, most), (math.inf, -math.inf)
        self.count, self._mean, self._squares = 0, 0.0, 0.0
        self._weight, self._squared_weights = 0, 0

    def add(self, values: Tensor, weight: int = 1) -> None:
        """Count samples that each have this weight, by Chan's rule for joining two variances."""
        if not len(values):
            return
        step, added = float(values.mean()) - self._mean, weight * len(values)
        total = self._weight + added
        self._squares += float(values.var()) * added + step * step * self._weight * added / total
        self.count, self._mean = self.count + len(values), self._mean + step * added / total
        self._weight, self._squared_weights = total, self._squared_weights + weight * added
        self._extremes = min(self._extremes[0], float(values.min())), max(self._extremes[1], float(values.max()))

    def metric(self, count: int | None = None, tail: float = intervals.TAIL, skew: float = 2) -> Metric:
        """Give Student's interval, each end as if one more sample lay `skew` times as far out as any on that side.

        Errors are skewed: a few samples hold most of them. The plain interval then misses far too often.
        """
        count, (least, most) = count or self.count, self._bounds
        if count < FEWEST_FOR_A_MEAN or not self.count:
            return Metric(self._mean if self.count else None, _finite(least), _finite(most), count, too_few=True)
        ends, worth = [], max(2, count * self._weight**2 / (self._squared_weights * self.count))  # Kish's sample size
        for sign, extreme in zip((-1, 1), self._extremes, strict=True):
            reach = skew * abs(extreme - self._mean)
            variance = self._squares / self._weight + reach * reach / (worth + 1)
            margin = reach / (worth + 1) + student(1 - tail, worth) * math.sqrt(variance / (worth + 1))
            ends.append(self._mean + sign * margin)
        return Metric(_finite(self._mean), _finite(max(ends[0], least)), _finite(min(ends[1], most)), count)


class GeometricMean(Mean):
    """A mean of logarithms, given as the figure that it is the logarithm of."""

    def metric(self, count: int | None = None, tail: float = intervals.TAIL, skew: float = 2) -> Metric:
        """Raise e to the mean, and to each end of its interval."""
        logs = super().metric(count, tail, skew)
        value, low, high = (
            None if x is None else math.exp(min(x, _MOST_LOG)) for x in (logs.value, logs.low, logs.high)
        )
        return replace(logs, value=value, low=low, high=high)


class Psnr:
    """The peak signal-to-noise ratio of the worst output, in decibels.

    Squared errors are averaged before the logarithm. A mean of decibels would let exact samples hide ruined ones.
    """

    def __init__(self) -> None:
        self._errors: dict[str, Mean] = defaultdict(lambda: Mean(least=0))
        self._peaks: dict[str, float] = defaultdict(float)

    def add(self, output: str, squared_errors: Tensor, peak: float) -> None:
        """Count each sample's mean squared error in one output, and the base's largest magnitude in it."""
        self._errors[output].add(squared_errors)
        self._peaks[output] = max(self._peaks[output], peak)

    def metric(self, count: int | None = None) -> Metric:
        """Give the lowest value of any output, and likewise for each end."""
        if not self._errors:
            return Metric(None, None, None)
        found = {name: each.metric(count, intervals.TAIL / len(self._errors)) for name, each in self._errors.items()}
        rows = [[_decibels(self._peaks[name], mse) for mse in (m.value, m.high, m.low)] for name, m in found.items()]
        value, low, high = map(min, zip(*rows, strict=True))
        fewest = min(found.values(), key=lambda each: each.count)
        return replace(fewest, value=value, low=low, high=high)


class OwnMean:
    """The mean of a caller's metric. While every value is 0 or 1, it is a share and has the exact interval."""

    def __init__(self) -> None:
        self._mean, self._share, self._is_share = Mean(), Share(), True

    def add(self, values: Tensor) -> None:
        """Count samples."""
        self._mean.add(values)
        self._share.add(values)
        self._is_share &= bool(np.isin(values, (0, 1)).all())

    def metric(self, count: int | None = None) -> Metric:
        """Give the mean with its interval. A few zeros do not show that a metric never exceeds 1."""
        is_share = self._is_share and self._share.count and (count or self._share.count) >= FEWEST_FOR_A_MEAN
        return (self._share if is_share else self._mean).metric(count)


def _decibels(peak: float, squared_error: float | None) -> float:
    if squared_error == 0:
        return MOST_DECIBELS
    if squared_error is None or not peak:
        return -MOST_DECIBELS
    return max(-MOST_DECIBELS, min(MOST_DECIBELS, 20 * math.log10(peak) - 10 * math.log10(squared_error)))


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
