"""How far a timing can be trusted: what disturbed it, and how much it varies from one process to the next."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from modeltests.results.ratios import Estimate, Ratio
from modeltests.results.records import Timing

_WIDEST_INTERVAL = 0.02  # of the median, on either side
_MOST_CLOCK_DRIFT = 0.05
_MOST_OTHERS_LOAD = {False: 0.1, True: 0.5}  # by whether the model runs on a GPU, which needs few cores
_ORDINARY = "power cap"  # a busy GPU sits at its cap; what matters then is whether the clock moved
_UNMEASURED, _UNNAMED = 1.5, 1.1  # the factors of a disturbance with no size, and of one that no figure shows

_HALF_WIDTHS = 2.262  # standard errors in half of a timing's own interval
_LEAST_SPREAD = {"end-to-end": 0.012}
_LEAST_ON_THE_DEVICE = 0.005
_BETWEEN_OVER_WITHIN = 7  # processes differ by about this many of their own standard errors, on a GPU and a CPU alike
_MOST_SPREAD, _VIRTUAL_SPREAD = 0.14, 0.25
_FREEDOM = 10  # some models vary much more than their neighbours, so the tails are heavy
_PRIOR_WEIGHT = 3  # the assumed spread counts for as much as this many observed differences
_DRIFT = 0.35  # the share of the spread that all the timings of one run have in common
_NEIGHBOURS = 6
_QUARTILE = 2.219  # the standard deviation, over the first quartile of the distances between normal values


class Disturbance(NamedTuple):
    """Something that may have slowed a timing, in words and in size."""

    text: str
    factor: float  # the most by which it could plausibly have slowed the timing


def disturbances(timing: Timing, *, on_gpu: bool) -> list[Disturbance]:
    """List what the figures of a timing show to have disturbed it."""
    latency, load, found = timing.latency_ms, timing.others_cpu_share or 0.0, []
    bounds = (bound for bound in (latency.median_low, latency.median_high) if bound is not None)
    margin = max((abs(bound - latency.median) for bound in bounds), default=0.0) / latency.median
    if latency.samples < 5:
        found.append(("too few runs to judge", _UNMEASURED))
    elif margin > _WIDEST_INTERVAL:  # this is in its standard error already
        found.append((f"the median is known only to {margin:.1%}", 1))
    if load > _MOST_OTHERS_LOAD[on_gpu]:
        found.append((f"other work took {load:.0%} of the CPUs", 1 + load if on_gpu else 1 / max(0.1, 1 - load)))
    if gpu := timing.gpu:
        found += [(f"the GPU was throttled ({why})", _UNMEASURED) for why in gpu.throttled if why != _ORDINARY]
        if gpu.other_processes:
            found.append((f"other processes were on the GPU ({gpu.other_processes})", 1 + gpu.other_processes))
        slowest, fastest = gpu.sm_clock_mhz or (1, 1)
        if slowest < fastest * (1 - _MOST_CLOCK_DRIFT):
            found.append((f"the GPU's clock moved between {slowest} and {fastest} MHz", fastest / max(1, slowest)))
    return [Disturbance(*each) for each in found]


def disturbance_factor(timing: Timing) -> float:
    """Give the most by which all that made a timing unstable could have slowed it; 1 for a stable one."""
    if not timing.unstable:
        return 1.0
    found = disturbances(timing, on_gpu=timing.gpu is not None)
    return math.prod(each.factor for each in found) if found else _UNNAMED


def spread_of(timings: Sequence[Timing], scatter: float = 0.0, freedom: int = 0) -> float:
    """Estimate the relative standard deviation between processes, on the machine that made these timings.

    It starts from what their own intervals suggest, and moves towards `scatter`, the deviation that was seen with this
    many degrees of freedom. A virtual machine's CPU can change its speed while a timing looks steady. There it starts
    from the worst, unless none of the timings is unstable.
    """
    if not any(timing.virtual_cpu for timing in timings):
        return _blended(timings, _suggested(timings), min(scatter, _MOST_SPREAD), freedom)
    if any(timing.unstable for timing in timings):
        return virtual_spread(timings, scatter, freedom)
    return _blended(
        timings, max(_suggested(timings), 2 * _MOST_SPREAD / len(timings)), min(scatter, _MOST_SPREAD), freedom
    )


def virtual_spread(timings: Sequence[Timing], scatter: float, freedom: int) -> float:
    """Estimate the spread on a virtual CPU that is taken to be shared, until enough timings show it to be quiet."""
    suggested = _BETWEEN_OVER_WITHIN * math.hypot(*map(_own_error, timings)) / math.sqrt(len(timings))
    return _blended(timings, _VIRTUAL_SPREAD, min(max(scatter, suggested), _VIRTUAL_SPREAD), freedom)


def _suggested(timings: Sequence[Timing]) -> float:
    return min(_MOST_SPREAD, _BETWEEN_OVER_WITHIN * statistics.median_high(map(_own_error, timings)))


def _blended(timings: Sequence[Timing], assumed: float, seen: float, freedom: int) -> float:
    least = max(_LEAST_SPREAD.get(timing.mode, _LEAST_ON_THE_DEVICE) for timing in timings)
    return max(least, math.sqrt((_PRIOR_WEIGHT * assumed**2 + freedom * seen**2) / (_PRIOR_WEIGHT + freedom)))


def scatter_of(logs: Sequence[float]) -> float:
    """Estimate a standard deviation from the shortest distances, so that values which really moved add little to it."""
    distances = sorted(abs(value - other) for n, value in enumerate(logs) for other in logs[n + 1 : n + _NEIGHBOURS])
    return _QUARTILE * distances[len(distances) // 4] if distances else 0.0


def estimate(base: Timing, new: Sequence[Timing], spread: float) -> Estimate:
    """Compare one timing with one or more others, each from a process of its own.

    If those scatter by more than `spread`, that may be the new build's doing, so it counts on their side only.
    """
    own, logs = spread * math.sqrt(1 - _DRIFT**2), [math.log(timing.latency_ms.median) for timing in new]
    errors = [math.hypot(own, _own_error(timing)) for timing in new]
    scatter = statistics.stdev(logs) / math.sqrt(len(new)) if len(new) > 1 else 0.0
    return Estimate(
        centre=statistics.median(logs) - math.log(base.latency_ms.median),
        error=math.hypot(own, _own_error(base), max(scatter, math.hypot(*errors) / len(new))),
        freedom=_FREEDOM,
        drift=math.sqrt(2) * _DRIFT * spread,
        base_disturbance=math.log(disturbance_factor(base)),
        new_disturbance=statistics.median(math.log(disturbance_factor(timing)) for timing in new),
    )


def of_timings(base: Timing, new: Timing, comparisons: int) -> Ratio:
    """Give the ratio of two timings, where nothing else is known of their machine."""
    return estimate(base, [new], spread_of([base, new])).ratio(comparisons)


def _own_error(timing: Timing) -> float:
    latency = timing.latency_ms
    if latency.median_low is not None and latency.median_high is not None:
        return (latency.median_high - latency.median_low) / 2 / _HALF_WIDTHS / latency.median
    return max(0.0, latency.p90 / latency.median - 1) / math.sqrt(max(1, latency.samples))  # as if independent
