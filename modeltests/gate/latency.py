"""Judge the latencies of two runs: each pair, then each target's geometric mean."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from modeltests.common.text import counted
from modeltests.gate.pairing import RecordedResult
from modeltests.results import noise
from modeltests.results.changes import LATENCY, MEAN, Change, Effect, Profile
from modeltests.results.ratios import Estimate, Ratio, geometric_mean
from modeltests.results.records import Result, Timing

_ENOUGH_TO_SCATTER = 8  # pairs; among fewer, one real slowdown would be taken for noise
_MOST = 0.75  # of a mean's pairs, which must be measured again before the new timings can clear it
_NOISY = 0.05  # a spread from which on it is worth telling the reader


class LatencyVerdict(NamedTuple):
    """The verdict on one pair's latency."""

    effect: Effect | None  # None if it has not changed
    text: str
    ratio: Ratio | None
    estimate: Estimate | None = None  # for the geometric mean
    min_effect: float | None = None  # where it is not the comparison's own
    profile: Profile | None = None
    kind: str = LATENCY

    @property
    def cleared(self) -> bool:
        return self.effect in (None, Effect.BETTER)


@dataclass(frozen=True)
class TimingPair:
    """Two timings that can be compared, and the spread between processes that is expected of them."""

    base: Timing
    new: Timing
    spread: float
    from_history: bool = False

    def judge(self, comparisons: int, min_effect: float) -> LatencyVerdict:
        """Judge the new timing against the base, as one of so many comparisons."""
        estimate = noise.estimate(self.base, [self.new], self.spread)
        ratio = estimate.ratio(comparisons)
        text = f"{self.base.latency_ms.median:.4g} to {self.new.latency_ms.median:.4g} ms, {ratio}"
        return LatencyVerdict(ratio.effect(min_effect), text + self.doubts(), ratio, estimate)

    def doubts(self) -> str:
        """Say what widens the interval, as clauses to add to a sentence."""
        sides = {"base": self.base, "new": self.new}
        doubts = [f"{side} unstable: {', '.join(timing.unstable)}" for side, timing in sides.items() if timing.unstable]
        if self.from_history:
            doubts.insert(0, f"its history varies by {self.spread:.1%} from night to night")
        elif self.spread >= _NOISY:
            doubts.insert(0, f"timings on this machine may vary by {self.spread:.0%} between processes")
        return "".join(f"; {doubt}" for doubt in doubts)


def incomparable(old: RecordedResult, now: RecordedResult) -> str:
    """Say why the two timings cannot be compared; nothing if they can."""
    before, after = old.result.timing, now.result.timing
    if not (before and after):
        return f"only the {'base' if before else 'new'} run timed it"
    if not min(before.latency_ms.median, after.latency_ms.median) > 0:
        return "a latency of zero"
    cores = (old.environment.cpu_count, now.environment.cpu_count)
    facts = {
        "device": (old.device, now.device),
        "number of CPUs": (None, None) if old.environment.gpu else cores,
        "timing mode": (before.mode, after.mode),
        "variant": (options_of(old.result), options_of(now.result)),
        "input shapes": (before.input_shapes, after.input_shapes),
    }
    other = (f"another {name} ({one}, then {two})" for name, (one, two) in facts.items() if one != two)
    return next(other, "" if same_work(old.result, now.result) else "the model or its data changed")


def options_of(result: Result) -> str:
    """Give a result's variant, less the timing mode and the sizes, which its timing records."""
    options = {key: value for key, value in result.variant.items() if key not in ("timing_mode", "dims")}
    return json.dumps(options, sort_keys=True)


def same_work(before: Result, after: Result) -> bool:
    """Say whether two results had the same files, or at least timed the same model on the same inputs."""
    workloads = [each.timing.workload if each.timing else None for each in (before, after)]
    return len({before.timed_content, after.timed_content} - {None}) < 2 or (
        all(workloads) and workloads[0] == workloads[1]
    )


def by_target(
    pairs: Sequence[tuple[RecordedResult, RecordedResult]],
) -> list[list[tuple[RecordedResult, RecordedResult]]]:
    """Group pairs by their target and device."""
    groups: dict[tuple[str, str | None], list[tuple[RecordedResult, RecordedResult]]] = {}
    for old, now in pairs:
        groups.setdefault((now.result.target, now.device), []).append((old, now))
    return list(groups.values())


def timing_pairs(
    pairs: Sequence[tuple[RecordedResult, RecordedResult]], spreads: Mapping[str, float]
) -> dict[str, TimingPair]:
    """Give the timings that can be compared, by the new result's key.

    `spreads` holds what a history knows, by the base result's key. For the others, the spread comes from how the
    ratios of their target scatter.
    """
    found = {}
    for group in by_target([pair for pair in pairs if not incomparable(*pair)]):
        timed = [(old, now, a, b) for old, now in group if (a := old.result.timing) and (b := now.result.timing)]
        logs = [math.log(after.latency_ms.median / before.latency_ms.median) for *_, before, after in timed]
        timings = [timing for _, _, *both in timed for timing in both]
        freedom = len(logs) - 1 if len(logs) >= _ENOUGH_TO_SCATTER else 0
        shared = noise.spread_of(timings, noise.scatter_of(logs) / math.sqrt(2), freedom)
        for old, now, before, after in timed:
            known = spreads.get(old.result.key)
            found[now.result.key] = TimingPair(before, after, shared if known is None else known, known is not None)
    return found


def means(
    pairs: Sequence[tuple[RecordedResult, RecordedResult]],
    first: Mapping[str, LatencyVerdict],
    again: Mapping[str, LatencyVerdict],
    min_effect: float,
) -> Iterator[tuple[Effect | None, Change]]:
    """Judge the geometric mean of each target that has several timings, and yield it with its effect.

    Both mappings are by the new result's key. A mean that the `first` timings do not clear is judged by those measured
    `again` only if most were, since those that looked slowest would otherwise be the only ones to fall back. The mean
    of all targets together is given only where it shows a slowdown that none of them does alone.
    """
    latest = {**first, **{key: each for key, each in again.items() if each.estimate}}
    groups = by_target([(old, now) for old, now in pairs if (each := latest.get(now.result.key)) and each.estimate])
    targets = [group[0][1].result.target for group in groups]
    effects, everything = [], list[LatencyVerdict]()
    for target, group in zip(targets, groups, strict=True):
        keys = [now.result.key for _, now in group]
        chosen, at_first = [latest[key] for key in keys], [first[key] for key in keys if key in first]
        too_few = len(at_first) == len(keys) and sum(key in again for key in keys) < _MOST * len(keys)
        if too_few and not judge_mean(at_first, len(groups), min_effect).cleared:
            chosen = at_first
        everything += chosen
        effects.append((mean := judge_mean(chosen, len(groups), min_effect)).effect)
        if len(group) > 1:
            name = target if targets.count(target) == 1 else f"{target} ({group[0][1].device})"
            unit = "model" if len({(now.result.suite, now.result.case) for _, now in group}) == len(group) else "timing"
            yield mean.effect, _as_change(mean, counted(len(group), unit), name)
    if len(groups) > 1 and Effect.WORSE not in effects:
        mean = judge_mean(everything, len(groups), min_effect)
        if mean.effect == Effect.WORSE:
            yield mean.effect, _as_change(mean, counted(len(everything), "pair"), "all targets")


def judge_mean(parts: Sequence[LatencyVerdict], comparisons: int, min_effect: float) -> LatencyVerdict:
    """Judge the geometric mean of these pairs, as one of so many comparisons."""
    ratio = geometric_mean([each.estimate for each in parts if each.estimate]).ratio(comparisons)
    return LatencyVerdict(ratio.effect(max(each.min_effect or min_effect for each in parts)), str(ratio), ratio)


def _as_change(mean: LatencyVerdict, what: str, target: str) -> Change:
    ratio = mean.ratio.value if mean.ratio else None
    return Change(MEAN, mean.effect or Effect.NOTE, "", f"all {what}", target, mean.text, ratio)


def checkpoints(first: int, most: int) -> list[int]:
    """List the numbers of rounds after which the verdict is looked at."""
    return [most] if first >= most else [first, *checkpoints(math.ceil(1.6 * first), most)]


def budget_note(effect: Effect | None, rounds: int, most: int) -> str:
    """Return a clause that blames --max-rounds, if more rounds could not be taken to decide."""
    return ", which is all that --max-rounds allows" if effect == Effect.UNDECIDED and rounds >= most else ""
