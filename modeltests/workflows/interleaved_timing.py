"""Measure a pair again and again, until its latency is decided or the rounds run out."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from modeltests.backends.session import ONE_ENGINE
from modeltests.backends.targets import NATIVE
from modeltests.common.activity import doing
from modeltests.history.latency import LatencyVerdict, TimingPair
from modeltests.results import noise
from modeltests.results.changes import NOT_CHECKED, Profile
from modeltests.results.ratios import Ratio, from_rounds
from modeltests.results.records import Result, Timing
from modeltests.runner.attribution import attribute
from modeltests.runner.interleaved_timing import BaseFailed, Contender, Round, play_round, profile_round
from modeltests.runner.settings import Settings
from modeltests.runner.steps.references import References
from modeltests.runner.tasks import Reference, TaskFailed

MIN_EFFECTS = {False: 0.05, True: 0.015}  # by whether it runs on a GPU
_SCREENING, _FIRST_LOOK, _FIRST_LOOK_ALONE = 4, 6, 3  # rounds
_ALPHA = 0.03  # for the second measurement, which few pairs that have not changed come to
_SURELY_CLEAR = 1.5  # times the smallest slowdown that counts: ruling that out ends the rounds early
_PROFILED_ROUNDS = 3


@dataclass(frozen=True)
class Outcome:
    measured: LatencyVerdict
    timings: list[Timing]  # the base's and the new one's; none if a round failed


def interleaved(
    base: Contender, new: Contender, settings: Settings, min_effect: float, comparisons: int, *, profile: bool = True
) -> Outcome:
    """Time two builds in turns, and profile them if the new one is slower.

    A few rounds clear most pairs. Any other is measured again from the start, and only that can fail it.
    """
    name = f"{new.pair.case.id} on {new.pair.setup.target.name}"
    with References(base.pool) as references, doing(f"comparing the two builds for {name}"):
        try:
            reference = _reference(references, base, settings)
            rounds = (play_round([base, new], reference, settings, number) for number in count())
            measured, played = decide(rounds, settings.max_rounds, min_effect, comparisons)
        except BaseFailed as failure:
            text = f"the base could not be timed: {failure.status.value}: {failure}"
            return Outcome(LatencyVerdict("inconclusive", text, None, kind=NOT_CHECKED), [])
        except TaskFailed as failure:
            text = f"the new build could not be timed: {failure.status.value}: {failure}"
            return Outcome(LatencyVerdict("worse", text, None), [])
        if profile and measured.effect == "worse" and measured.ratio:
            measured = measured._replace(profile=_profile([base, new], reference, settings, measured.ratio.value))
    timings = _typical(played, measured.ratio.value if measured.ratio else 1)
    text = f"{timings[0].latency_ms.median:.4g} to {timings[1].latency_ms.median:.4g} ms, {measured.text}"
    return Outcome(measured._replace(text=text), timings)


def decide(
    rounds: Iterator[Round], most: int, min_effect: float, comparisons: int
) -> tuple[LatencyVerdict, list[Round]]:
    """Take interleaved rounds until they decide. Returns the verdict, and the rounds that it rests on."""
    played = [next(rounds) for _ in range(_SCREENING)]
    estimate = from_rounds([each.ratio for each in played])
    ratio, effect = estimate.ratio(1, 0.05), None
    if not (abs(ratio.value - 1) < min_effect / 2 and _is_surely_clear(ratio, min_effect)):
        played, looks = [], _looks(_FIRST_LOOK, most)
        for total in looks:
            played += [next(rounds) for _ in range(total - len(played))]
            estimate = from_rounds([each.ratio for each in played])
            ratio = estimate.ratio(comparisons * len(looks), _ALPHA)
            effect = ratio.effect(min_effect)
            if effect in ("worse", "better") or (effect is None and _is_surely_clear(ratio, min_effect)):
                break
    text = f"{ratio}, over {len(played)} interleaved pairs of processes{_budget_note(effect, len(played), most)}"
    return LatencyVerdict(effect, text, ratio, estimate, min_effect), played


def alone(
    first: TimingPair, repeats: Iterator[Result], most: int, min_effect: float, comparisons: int
) -> LatencyVerdict:
    """Time the new build in more processes, against the baseline's one timing, while that can still decide."""
    timings: list[Timing] = []
    for total in _looks(_FIRST_LOOK_ALONE, most):
        while len(timings) < total:
            if not (again := next(repeats)).timing:
                return LatencyVerdict("worse", f"when measured again, {again.status.value}: {again.message}", None)
            timings.append(again.timing)
        known = replace(first, spread=_spread(first, timings, len(timings) - 1))
        estimate = noise.estimate(first.base, timings, known.spread)
        effect = (ratio := estimate.ratio(comparisons)).effect(min_effect)
        at_best = noise.estimate(first.base, timings * math.ceil(most / total), _spread(first, timings, most - 1))
        if effect != "inconclusive" or at_best.ratio(comparisons).effect(min_effect) == "inconclusive":
            break
    middle = sorted(timings, key=lambda timing: timing.latency_ms.median)[len(timings) // 2]
    text = f"{first.base.latency_ms.median:.4g} to {first.base.latency_ms.median * ratio.value:.4g} ms, {ratio}"
    text += f", over {len(timings)} more processes{_budget_note(effect, len(timings), most)}"
    text += replace(known, new=middle).doubts()
    if effect == "inconclusive":
        text += "; the baseline's one timing cannot decide, and its build is gone or is this very one"
    unseen = Profile(notes=["the baseline's build is not at hand, so nothing was profiled. `qualify` can profile two"])
    return LatencyVerdict(effect, text, ratio, estimate, profile=unseen if effect == "worse" else None)


def _spread(first: TimingPair, timings: Sequence[Timing], freedom: int) -> float:
    """Repeats that agree show the machine to be quieter than it was taken for.

    A shared CPU can hold one speed for as long as a few repeats take, so there it takes many.
    """
    if first.from_history:
        return first.spread
    scatter = statistics.stdev(math.log(timing.latency_ms.median) for timing in timings)
    estimated = noise.virtual_spread if first.new.virtual_cpu else noise.spread_of
    return min(first.spread, estimated([first.base, *timings], scatter, freedom))


def _looks(first: int, most: int) -> list[int]:
    """List the numbers of rounds after which the verdict is looked at."""
    return [most] if first >= most else [first, *_looks(math.ceil(1.6 * first), most)]


def _is_surely_clear(ratio: Ratio, min_effect: float) -> bool:
    return (ratio.ceiling or ratio.high) < 1 + _SURELY_CLEAR * min_effect


def _budget_note(effect: str | None, rounds: int, most: int) -> str:
    return ", which is all that --max-rounds allows" if effect == "inconclusive" and rounds >= most else ""


def _reference(references: References, base: Contender, settings: Settings) -> Reference:
    try:
        return references.get(base.pair, settings.timeout_s, [])
    except TaskFailed as failure:
        raise BaseFailed(failure.status, str(failure)) from None


def _profile(contenders: Sequence[Contender], reference: Reference, settings: Settings, ratio: float) -> Profile:
    target = contenders[1].pair.setup.target
    if target.provider == NATIVE:  # spare the two builds of an engine
        return Profile(notes=[ONE_ENGINE])
    numbers = range(1 if target.builds_engines else _PROFILED_ROUNDS)
    try:
        found = attribute([profile_round(contenders, reference, settings, number) for number in numbers], ratio)
    except TaskFailed as failure:
        return Profile(notes=[f"it could not be profiled: {failure}"])
    waits = ["the profile waits for each of the GPU's kernels, so its times add up to more than the latency"]
    return replace(found, notes=found.notes + waits * target.uses_cuda)


def _typical(rounds: Sequence[Round], ratio: float) -> list[Timing]:
    """Give both timings of the round that is nearest to the verdict, each with its side's middle start-up time."""

    def distance(each: Round) -> float:
        return abs(each.timings[1].latency_ms.median / each.timings[0].latency_ms.median - ratio)

    middle = min(rounds, key=distance)
    starts = (statistics.median_low(each.timings[side].session_creation_ms for each in rounds) for side in (0, 1))
    return [replace(timing, session_creation_ms=ms) for timing, ms in zip(middle.timings, starts, strict=True)]
