"""Decide by interleaved rounds whether a pair has become slower."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from modeltests.history import latency
from modeltests.history.comparison import Measured
from modeltests.results.records import Timing
from modeltests.runner.duel import BaseFailed, Contender, Round, play_round
from modeltests.runner.references import References
from modeltests.runner.settings import Settings
from modeltests.runner.tasks import TaskFailed

MIN_EFFECTS = {False: 0.05, True: 0.015}  # by whether it runs on a GPU
_SCREENING = 4
_LOOKS = (6, 10, 16)  # rounds of the second measurement, after each of which it may stop
_ALPHA = 0.03


@dataclass(frozen=True)
class Outcome:
    measured: Measured
    timings: list[Timing]  # the base's and the new one's; none if a round failed


def duel(base: Contender, new: Contender, settings: Settings, min_effect: float | None, comparisons: int) -> Outcome:
    """A few rounds clear most pairs. Any other is measured again from the start, and only that can fail it."""
    least = MIN_EFFECTS[new.pair.setup.target.uses_cuda] if min_effect is None else min_effect
    rounds: list[Round] = []
    with References(base.pool) as references:

        def play(count: int) -> list[float]:
            reference = references.get(base.pair, settings.timeout_s, [])
            rounds.extend(play_round([base, new], reference, settings, len(rounds)) for _ in range(count))
            return [each.ratio for each in rounds[-count:]]

        try:
            first = play(_SCREENING)
            ratio, effect, again = latency.of_rounds(first, 1), None, list[float]()
            clear = abs(ratio.value - 1) < least / 2 and ratio.high < 1 + 1.5 * least
            for total in () if clear else _LOOKS:
                again += play(total - len(again))
                ratio = latency.of_rounds(again, comparisons * len(_LOOKS), _ALPHA)
                effect = ratio.effect(least)
                if effect in ("worse", "better") or (
                    effect is None and latency.of_rounds(again, 1).high < 1 + 1.5 * least
                ):
                    break
        except TaskFailed as failure:
            effect, side = ("inconclusive", "base") if isinstance(failure, BaseFailed) else ("worse", "new build")
            text = f"the {side} could not be timed: {failure.status.value}: {failure}"
            return Outcome(Measured(effect, text, None), [])
    base_ms = statistics.median(each.base_ms for each in rounds)
    base_timing = _typical([each.timings[0] for each in rounds], base_ms)
    new_timing = _typical([each.timings[1] for each in rounds], base_ms * ratio.value)
    text = f"{base_timing.latency_ms.median:.4g} to {new_timing.latency_ms.median:.4g} ms, {ratio}"
    return Outcome(
        Measured(effect, f"{text}, over {len(again or first)} interleaved pairs of processes", ratio),
        [base_timing, new_timing],
    )


def _typical(timings: Sequence[Timing], median_ms: float) -> Timing:
    """The middle round's, with the middle start-up time. It is rescaled to what the interleaving found."""
    middle = sorted(timings, key=lambda timing: timing.latency_ms.median)[len(timings) // 2]
    scale, own = median_ms / middle.latency_ms.median, middle.latency_ms
    scaled = {name: getattr(own, name) * scale for name in ("median", "mean", "p90", "p95", "p99", "stdev")}
    creation = statistics.median(timing.session_creation_ms for timing in timings)
    unstable = ["a summary of short interleaved turns, which holds only beside the other build"]
    return replace(
        middle,
        session_creation_ms=creation,
        latency_ms=replace(own, median_low=None, median_high=None, **scaled),
        unstable=unstable,
    )
