"""Time a call: warm it up, then sample it until its median is known well enough."""

import gc
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modeltests.results.records import Latency, Sampling

Clock = Callable[[], float]

_BLOCK_S = 0.05  # the clock is consulted for a decision once a block
_STEADY = 0.02  # warm-up ends when a block is not this much faster than the best before it
_STEADY_BLOCKS = 2
_TIGHT = 0.01  # sampling ends when the median's confidence interval is within this share of it
_LEAST_SHARE = 0.2  # of the budget is always spent
_LEAST_SAMPLES = 5
_BATCHES = 10
_STUDENT_T = 2.262  # two-sided 95%, for _BATCHES - 1 degrees of freedom


class Calls(NamedTuple):
    """How long each call took, and when it ended, in seconds."""

    seconds: list[float]
    ends: list[float]

    @property
    def per_second(self) -> float:
        elapsed = self.ends[-1] - min(end - taken for end, taken in zip(self.ends, self.seconds, strict=True))
        return len(self.ends) / elapsed if elapsed else math.inf


def time_calls(
    call: Callable[[], object], seconds: float = 0.0, runs: int = 1, clock: Clock = time.perf_counter
) -> Calls:
    """Time each call, for at least so many seconds and at least so many runs. Every latency comes from this loop."""
    durations: list[float] = []
    ends = []
    after = clock()
    end = after + seconds
    while after < end or len(durations) < runs:
        before = clock()
        call()
        after = clock()
        durations.append(after - before)
        ends.append(after)
    return Calls(durations, ends)


def warm_up(call: Callable[[], object], plan: Sampling, clock: Clock = time.perf_counter) -> int:
    """Call until it stops getting faster, for at most half the budget. Returns the number of runs."""
    gc.collect()
    gc.freeze()  # so that a collection during sampling has little to look at
    budget_s = plan.budget_s / 2
    started, best, steady, runs = clock(), math.inf, 0, 0
    while not runs or (steady < _STEADY_BLOCKS and clock() - started < budget_s):
        block = time_calls(call, min(_BLOCK_S, budget_s), clock=clock).seconds
        median = float(np.median(block))
        steady = steady + 1 if median > best * (1 - _STEADY) else 0
        best, runs = min(best, median), runs + len(block)
    return runs


def sample(call: Callable[[], object], plan: Sampling, clock: Clock = time.perf_counter, steps: int = 1) -> Latency:
    """Time a call for a fixed number of runs, or until its median is tight or the budget is spent."""
    if plan.runs:
        return summarise(time_calls(call, runs=plan.runs, clock=clock).seconds, steps)
    started = clock()
    seconds = time_calls(call, plan.budget_s * _LEAST_SHARE, _LEAST_SAMPLES, clock).seconds
    while clock() - started < plan.budget_s and not _is_tight(seconds):
        seconds += time_calls(call, plan.budget_s / 20, clock=clock).seconds
    return summarise(seconds, steps)


def summarise(seconds: list[float], steps: int = 1) -> Latency:
    """Turn the seconds of each call into statistics in milliseconds, for one of the `steps` that a call takes."""
    times = 1000 * np.array(seconds) / steps
    median, p90, p95, p99 = map(float, np.percentile(times, [50, 90, 95, 99]))
    if len(times) < _BATCHES:
        low, high = float(times.min()), float(times.max())
    else:  # neighbouring samples are alike, so the interval comes from the medians of consecutive batches
        medians = [np.median(batch) for batch in np.array_split(times, _BATCHES)]
        margin = _STUDENT_T * float(np.std(medians, ddof=1)) / math.sqrt(_BATCHES)
        low, high = max(0.0, median - margin), median + margin
    return Latency(median, p90, p99, float(times.mean()), len(times), p95, float(times.std()), low, high)


def _is_tight(seconds: list[float]) -> bool:
    latency = summarise(seconds)
    return latency.samples >= 3 * _BATCHES and (latency.median_high or 0) <= latency.median * (1 + _TIGHT)
