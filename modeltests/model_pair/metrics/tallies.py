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


class Tally(Protocol):
    """What is kept of the samples for one metric."""

    def metric(self, count: int | None = None) -> Metric:
        """Give the metric. With `count`, give what that many samples like these would show."""


class Share:
    """The share of hits. A sample with several rows may be part of a hit, and still counts as one sample."""

    def __init__(self) -> None:
        self.count, self.hits = 0, 0.0

    def add(self, hits: Tensor) -> None:
        """Count samples, each a number from 0 to 1."""
        self.count, self.hits = self.count + len(hits), self.hits + float(hits.sum())

    def metric(self, count: int | None = None) -> Metric:
        """Give the share with its exact interval."""
        if not self.count:
            return Metric(None, 0.0, 1.0)
        share, count = self.hits / self.count, count or self.count
        return Metric(share, *intervals.of_share(share * count, count), count)


class PairedRatio:
    """The candidate's hits over the base's, on the same samples."""

    def __init__(self) -> None:
        self.count, self.cells = 0, np.zeros(3)

    def add(self, base: Tensor, new: Tensor) -> None:
        """Count samples. Each has a row of booleans on either side."""
        self.count += len(base)
        self.cells += [cell.mean(axis=1).sum() for cell in (base & new, new & ~base, base & ~new)]

    def metric(self, count: int | None = None) -> Metric:
        """Give the ratio, which has no value if the base has no hit."""
        count = count or self.count
        both, gained, lost = map(float, self.cells * (count / max(self.count, 1)))
        if not both + lost:
            return Metric(None, 0.0, None, count)
        low, high = intervals.of_paired_ratio(both, gained, lost, count)
        return Metric((both + gained) / (both + lost), low, _finite(high), count)


class Mean:
    """The mean of a figure that lies between two bounds, which may be infinite."""

    def __init__(self, least: float = -math.inf, most: float = math.inf) -> None:
        self._bounds, self._extremes = (least, most), (math.inf, -math.inf)
        self.count, self._mean, self._squares = 0, 0.0, 0.0

    def add(self, values: Tensor) -> None:
        """Count samples, by Chan's rule for joining two variances."""
        if not len(values):
            return
        step, count = float(values.mean()) - self._mean, self.count + len(values)
        self._squares += float(values.var()) * len(values) + step * step * self.count * len(values) / count
        self.count, self._mean = count, self._mean + step * len(values) / count
        self._extremes = min(self._extremes[0], float(values.min())), max(self._extremes[1], float(values.max()))

    def metric(self, count: int | None = None, tail: float = intervals.TAIL) -> Metric:
        """Give Student's interval, each end as if one more sample lay twice as far out as any on that side.

        Errors are skewed: a few samples hold most of them. The plain interval then misses far too often.
        """
        count, (least, most) = count or self.count, self._bounds
        if count < FEWEST_FOR_A_MEAN or not self.count:
            return Metric(self._mean if self.count else None, _finite(least), _finite(most), count, too_few=True)
        ends = []
        for sign, extreme in zip((-1, 1), self._extremes, strict=True):
            reach = 2 * abs(extreme - self._mean)
            variance = self._squares / self.count + reach * reach / (count + 1)
            margin = reach / (count + 1) + student(1 - tail, count) * math.sqrt(variance / (count + 1))
            ends.append(self._mean + sign * margin)
        return Metric(_finite(self._mean), _finite(max(ends[0], least)), _finite(min(ends[1], most)), count)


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
