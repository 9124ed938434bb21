"""Time a pair on two builds in turns, until its latency is decided or the rounds run out."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import count

from modeltests.backends.failures import TaskFailed
from modeltests.backends.session import ONE_ENGINE, Mode
from modeltests.common.activity import doing
from modeltests.gate.attribution import attribute
from modeltests.gate.latency import LatencyVerdict, budget_note, checkpoints
from modeltests.gate.rounds import (
    ROUND_SHARE,
    WARM_UP_SHARE,
    BaseFailed,
    Player,
    Round,
    blaming,
    play_round,
    profile_round,
)
from modeltests.options.settings import Settings
from modeltests.results.changes import CHANGED_ANSWER, NEW_FAILURE, NOT_CHECKED, Effect, Profile
from modeltests.results.ratios import Ratio, from_rounds
from modeltests.results.records import Sampling, Status, Timing
from modeltests.runner.pair_session import open_pair_session
from modeltests.runner.plan import Pair
from modeltests.runner.steps.timing import in_phase
from modeltests.timing.tasks import Hold
from modeltests.worker.parent.pool import Pool
from modeltests.worker.tasks import Reference

CPU_MIN_EFFECT, GPU_MIN_EFFECT = 0.05, 0.015
_SCREENING, _FIRST_CHECKPOINT = 4, 6  # rounds
_PROFILED_ROUNDS = 3
_ALPHA = 0.03  # for the second measurement, which few pairs that have not changed come to
_SURELY_CLEAR = 1.5  # times the smallest slowdown that counts: ruling that out ends the rounds early


@dataclass(frozen=True)
class Contender:
    """One build's workers, and the pair as it runs there."""

    pool: Pool
    pair: Pair


@dataclass(frozen=True)
class TimedPair:
    """The verdict on a pair that was timed on two builds, and the timings to store."""

    measured: LatencyVerdict
    timings: list[Timing]  # the base's and the new one's; none if a round failed
    failures: Mapping[int, TaskFailed] = field(default_factory=dict)  # by the side, of which the base is 0


def time_in_turns(
    base: Contender, new: Contender, settings: Settings, min_effect: float, comparisons: int, *, profile: bool = True
) -> TimedPair:
    """Time two builds in turns, and profile them if the new one is slower.

    A few rounds clear most pairs. Any other is measured again from the start, and only that can fail it.
    """
    name = f"{new.pair.case.id} on {new.pair.setup.target.name}"
    with ExitStack() as stack, doing(f"comparing the two builds for {name}"):
        try:
            with blaming(0):
                session = stack.enter_context(open_pair_session(base.pool, base.pair, settings))
                reference = stack.enter_context(session.reference())
            rounds = (timed_round([base, new], reference, settings, number) for number in count())
            measured, played = decide(rounds, settings.max_rounds, min_effect, comparisons)
        except BaseFailed as failure:
            text = f"the base could not be timed: {failure.status.value}: {failure}"
            return TimedPair(LatencyVerdict(Effect.UNDECIDED, text, None, kind=NOT_CHECKED), [], {0: failure})
        except TaskFailed as failure:
            text = f"the new build could not be timed: {failure.status.value}: {failure}"
            kind = CHANGED_ANSWER if failure.status is Status.MISMATCH else NEW_FAILURE
            return TimedPair(LatencyVerdict(Effect.WORSE, text, None, kind=kind), [], {1: failure})
        if profile and measured.effect == Effect.WORSE and measured.ratio:
            found = _profile_slowdown([base, new], reference, settings, measured.ratio.value)
            measured = measured._replace(profile=found)
    timings = _typical(played, measured.ratio.value if measured.ratio else 1)
    text = f"{timings[0].latency_ms.median:.4g} to {timings[1].latency_ms.median:.4g} ms, {measured.text}"
    return TimedPair(measured._replace(text=text), timings)


def decide(
    rounds: Iterator[Round], most: int, min_effect: float, comparisons: int
) -> tuple[LatencyVerdict, list[Round]]:
    """Take rounds until they decide. Return the verdict, and the rounds that it rests on."""
    played = [next(rounds) for _ in range(_SCREENING)]
    estimate = from_rounds([each.ratio for each in played])
    ratio, effect = estimate.ratio(1, 0.05), None
    if not (abs(ratio.value - 1) < min_effect / 2 and _is_surely_clear(ratio, min_effect)):
        played, totals = [], checkpoints(_FIRST_CHECKPOINT, most)
        for total in totals:
            played += [next(rounds) for _ in range(total - len(played))]
            estimate = from_rounds([each.ratio for each in played])
            ratio = estimate.ratio(comparisons * len(totals), _ALPHA)
            effect = ratio.effect(min_effect)
            if effect in (Effect.WORSE, Effect.BETTER) or (effect is None and _is_surely_clear(ratio, min_effect)):
                break
    text = f"{ratio}, over {len(played)} interleaved pairs of processes{budget_note(effect, len(played), most)}"
    return LatencyVerdict(effect, text, ratio, estimate, min_effect), played


def _is_surely_clear(ratio: Ratio, min_effect: float) -> bool:
    return (ratio.ceiling or ratio.high) < 1 + _SURELY_CLEAR * min_effect


def timed_round(contenders: Sequence[Contender], reference: Reference, settings: Settings, number: int) -> Round:
    """Time both builds, in a fresh process each. Raises TaskFailed."""
    with _players(contenders, reference, settings, profiled=False) as players:
        return play_round(players, number, settings.sampling.budget_s * ROUND_SHARE)


def _profile_slowdown(
    contenders: Sequence[Contender], reference: Reference, settings: Settings, ratio: float
) -> Profile:
    """Name the operators and nodes that make the second build `ratio` times as slow, or say why that is unknown."""
    provider = contenders[1].pair.setup.provider
    if not provider.uses_onnxruntime:  # spare the two builds of an engine
        return Profile(notes=[ONE_ENGINE])
    profiles = []
    try:
        for number in range(1 if provider.compiles else _PROFILED_ROUNDS):
            with _players(contenders, reference, settings, profiled=True) as players:
                profiles.append(profile_round(players, number, settings.sampling.budget_s))
    except TaskFailed as failure:
        return Profile(notes=[f"it could not be profiled: {failure}"])
    found = attribute(profiles, ratio)
    return replace(found, notes=[*found.notes, *provider.profile_notes])


@contextmanager
def _players(
    contenders: Sequence[Contender], reference: Reference, settings: Settings, *, profiled: bool
) -> Iterator[list[Player]]:
    """Prepare both builds for one round. Each gets an empty folder, with no engine or timing cache from before."""
    with ExitStack() as stack:
        players = []
        for side, each in enumerate(contenders):
            session = stack.enter_context(open_pair_session(each.pool, each.pair, settings))
            with blaming(side):
                request = replace(session.request(reference.data_sets), mode=each.pair.mode, takes_turns=True)
            check = session.check(reference)
            if profiled:
                task = Hold(replace(request, mode=Mode.END_TO_END, profiled=True), check, Sampling(0, runs=1))
            else:
                task = Hold(request, check, Sampling(settings.sampling.budget_s * WARM_UP_SHARE), each.pair.concurrency)
            players.append(Player(session, in_phase(task, each.pair)))
        yield players


def _typical(rounds: Sequence[Round], ratio: float) -> list[Timing]:
    """Give both timings of the round that is nearest to the verdict, each with its side's middle start-up time."""

    def distance(each: Round) -> float:
        return abs(each.timings[1].latency_ms.median / each.timings[0].latency_ms.median - ratio)

    middle = min(rounds, key=distance)
    starts = (statistics.median_low(each.timings[side].session_creation_ms for each in rounds) for side in (0, 1))
    return [replace(timing, session_creation_ms=ms) for timing, ms in zip(middle.timings, starts, strict=True)]
