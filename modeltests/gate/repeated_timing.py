"""Time a pair in more processes, for a comparison with a baseline whose build is not at hand."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from modeltests.gate.latency import LatencyVerdict, TimingPair, budget_note, checkpoints
from modeltests.results import noise
from modeltests.results.changes import NEW_FAILURE, Effect, Profile
from modeltests.results.records import Result, Timing

_FIRST_CHECKPOINT = 3  # processes


def judge_repeats(
    first: TimingPair, repeats: Iterator[Result], most: int, min_effect: float, comparisons: int
) -> LatencyVerdict:
    """Judge up to `most` repeats against the baseline's one timing. Stop once they decide, or never could."""
    timings: list[Timing] = []
    for total in checkpoints(_FIRST_CHECKPOINT, most):
        while len(timings) < total:
            if not (again := next(repeats)).timing:
                text = f"when measured again, {again.status.value}: {again.message}"
                return LatencyVerdict(Effect.WORSE, text, None, kind=NEW_FAILURE)
            timings.append(again.timing)
        known = replace(first, spread=_spread(first, timings, len(timings) - 1))
        estimate = noise.estimate(first.base, timings, known.spread)
        effect = (ratio := estimate.ratio(comparisons)).effect(min_effect)
        at_best = noise.estimate(first.base, timings * math.ceil(most / total), _spread(first, timings, most - 1))
        if effect != Effect.UNDECIDED or at_best.ratio(comparisons).effect(min_effect) == Effect.UNDECIDED:
            break
    middle = sorted(timings, key=lambda timing: timing.latency_ms.median)[len(timings) // 2]
    text = f"{first.base.latency_ms.median:.4g} to {first.base.latency_ms.median * ratio.value:.4g} ms, {ratio}"
    text += f", over {len(timings)} more processes{budget_note(effect, len(timings), most)}"
    text += replace(known, new=middle).doubts()
    if effect == Effect.UNDECIDED:
        text += "; the baseline's one timing cannot decide, and its build is gone or is this very one"
    unseen = Profile(notes=["the baseline's build is not at hand, so nothing was profiled. `qualify` can profile two"])
    return LatencyVerdict(effect, text, ratio, estimate, profile=unseen if effect == Effect.WORSE else None)


def _spread(first: TimingPair, timings: Sequence[Timing], freedom: int) -> float:
    """Estimate the spread again. Repeats that agree show the machine to be quieter than it was taken for.

    A shared CPU can hold one speed for as long as a few repeats take, so there it takes many.
    """
    if first.from_history:
        return first.spread
    scatter = statistics.stdev(math.log(timing.latency_ms.median) for timing in timings)
    estimated = noise.virtual_spread if first.new.virtual_cpu else noise.spread_of
    return min(first.spread, estimated([first.base, *timings], scatter, freedom))
