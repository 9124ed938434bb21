"""Compare two runs, pair by pair. `compare`, `run --baseline` and `qualify` all end here."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from modeltests.builds.variables import environment_changes
from modeltests.gate.latency import LatencyVerdict, incomparable, means, timing_pairs
from modeltests.gate.pairing import RecordedResult, change_of, judged_pairs, passed_in_both
from modeltests.gate.statuses import same_answers, status_changes
from modeltests.results.changes import (
    ENVIRONMENT_CHANGED,
    EXCUSED,
    LARGE_SLOWDOWN,
    LATENCY,
    Change,
    Comparison,
    Counts,
    Effect,
    gravest_first,
)
from modeltests.results.ratios import MIN_EFFECT
from modeltests.results.records import Environment, Result, Status, Timing
from modeltests.results.run import Run

_DRIFT, _LEAST_DRIFT = 10, 1e-6  # times; and of the output's largest value, below which an error is only rounding
_MEMORY, _LEAST_MIB = 0.2, 50
_CREATION, _LEAST_MS = 0.5, 50


def compare_runs(
    base: Run,
    new: Run,
    describe: Callable[[Environment], str],
    min_effect: float | None = None,
    measured: Mapping[str, LatencyVerdict] | None = None,
    *,
    statuses: Mapping[str, Change] | None = None,
    spreads: Mapping[str, float] | None = None,
    strict: bool = False,
    cut_short: bool = False,
) -> Comparison:
    """Judge each pair, and each target's geometric mean, as worse, not worse or undecided.

    `measured` and `statuses` hold better evidence than the records, by the new result's key. `spreads` holds the
    night-to-night spread of timings, by the base result's key. If the new run was `cut_short`, what it lacks has not
    vanished.
    """
    least, again, both = MIN_EFFECT if min_effect is None else min_effect, measured or {}, passed_in_both(base, new)
    alike = same_answers(both)
    comparable = {now.result.key for _, now in alike}
    timings = timing_pairs(alike, spreads or {})
    first = {key: each.judge(len(timings), least) for key, each in timings.items()}
    changes, unchanged, verdicts = list[Change](), list[Change](), list[list[Effect | None]]()
    wrong_alike = 0  # pairs whose answers were compared with an independent one, and then with each other
    for old, now in judged_pairs(base, new):
        result = next(side.result for side in (now, old) if side)
        known = (statuses or {}).get(result.key) or _unreached(old, now, base.run.complete, cut_short)
        found = [known] if known else list(status_changes(old.result if old else None, now.result if now else None))
        if old and now and result.key in comparable:
            found += [*_placement(old.result, result), *_drift(old.result, result), *_start_and_memory(old, now)]
            if latency := again.get(result.key) or first.get(result.key):
                (found if latency.effect else unchanged).append(_latency(latency, old, now))
            elif old.result.timing or result.timing:
                found.append(_not_compared(old, now))
        elif strict and now and result.timing and not (old and old.result.timing):
            found.append(change_of(result, LATENCY, Effect.UNDECIDED, "the base has no timing of it"))
        changes += found
        if result.reference == "independent" and result.outputs and any(each.kind == "still failing" for each in found):
            wrong_alike += 1
        judged = old and now and result.status is not Status.SKIPPED and all(each.kind != EXCUSED for each in found)
        if judged or any(each.effect != Effect.NOTE for each in found):
            verdicts.append([each.effect for each in found])
    steady = len(unchanged)
    for effect, mean in means(alike, first, again, least):
        (changes if effect else unchanged).append(mean)
        verdicts.append([effect])
    before, after = _described(base, describe), _described(new, describe)
    if before == after:  # two builds of one version
        before, after = (_described(run, lambda each: describe(each) + _build(each)) for run in (base, new))
    return Comparison(
        base=before,
        new=after,
        compared=len(both) + wrong_alike,
        steady=steady,
        changes=gravest_first(changes),
        verdicts=Counts.of(verdicts),
        unchanged=unchanged,
        strict=strict,
        timed=sum(1 for result in new.results if result.timing),
        timings_compared=sum(1 for each in {**first, **again}.values() if each.estimate),
        cut_short=cut_short,
    )


def _described(run: Run, describe: Callable[[Environment], str]) -> list[str]:
    return list(dict.fromkeys(map(describe, run.environments.values())))


def _build(environment: Environment) -> str:
    return f", build {environment.onnxruntime_build[:8]}" if environment.onnxruntime_build else ""


def _unreached(
    old: RecordedResult | None, now: RecordedResult | None, base_is_whole: bool, cut_short: bool
) -> Change | None:
    """Call a pair undecided if the run that lacks it is incomplete."""
    if old and not now and cut_short:
        return change_of(old.result, "not reached", Effect.UNDECIDED, "the new run ended before it came to this")
    if now and not old and not base_is_whole and now.result.passed:
        return change_of(now.result, "not reached", Effect.UNDECIDED, "the base run ended before it came to this")
    return None


def _latency(latency: LatencyVerdict, old: RecordedResult, now: RecordedResult) -> Change:
    text, ratio = latency.text, latency.ratio.value if latency.ratio else None
    if changed := environment_changes(old.environment, now.environment):
        text += ENVIRONMENT_CHANGED + ", ".join(changed)
    change = change_of(now.result, latency.kind, latency.effect or Effect.NOTE, text, ratio)
    return replace(change, profile=latency.profile)


def _not_compared(old: RecordedResult, now: RecordedResult) -> Change:
    """Say why two timings cannot be compared. Their plain ratio still counts if it is large."""
    change = _latency(LatencyVerdict(Effect.UNDECIDED, incomparable(old, now), None), old, now)
    was_ms, ms = (side.result.timing.latency_ms.median if side.result.timing else 0 for side in (old, now))
    if not (was_ms and ms):
        return change
    if ms / was_ms >= LARGE_SLOWDOWN:
        change = replace(change, text=f"{was_ms:.4g} to {ms:.4g} ms, {ms / was_ms:.3g} times, but {change.text}")
    return replace(change, ratio=ms / was_ms)


def _placement(before: Result, after: Result) -> Iterator[Change]:
    """Yield a change if the provider's share of the nodes moved, and their count too: a fusion moves the share."""
    if not (before.placement and after.placement):
        return
    (old_share, old_away), (share, away) = _own_share(before), _own_share(after)
    if (share - old_share) * (old_away - away) > 0:
        text = f"its provider ran {old_share:.1%} of the nodes, now {share:.1%} ({old_away} elsewhere, then {away})"
        yield change_of(after, "placement", Effect.WORSE if share < old_share else Effect.BETTER, text)


def _own_share(result: Result) -> tuple[float, int]:
    word = result.target.removesuffix("-fp16").removesuffix("ExecutionProvider").lower()
    own = sum(count for name, count in result.placement.items() if name.lower().startswith(word) or name == "TensorRT")
    total = sum(result.placement.values())
    return own / total if total else 1.0, total - own


def _drift(before: Result, after: Result) -> Iterator[Change]:
    """Yield one note if the errors of any outputs grew. It names the output whose error is largest for its size."""
    if (before.reference, bool(before.covered)) != (after.reference, bool(after.covered)):
        return  # the errors were measured from different answers
    earlier, now = _largest_errors(before), _largest_errors(after)
    grown = {
        name: error / size
        for name, (error, size) in now.items()
        if name in earlier and error >= _DRIFT * earlier[name][0] * (1 - 1e-9) and error > _LEAST_DRIFT * size
    }
    if not grown:
        return
    name = max(grown, key=grown.__getitem__)
    old, error = earlier[name][0], now[name][0]
    text = f"the error of {name} grew from {old:.2g} to {error:.2g}, and still passes"
    if len(grown) > 1:
        text += f" (the worst of {len(grown)} outputs that drifted)"
    yield change_of(after, "drift", Effect.NOTE, text, error / old if old else None)


def _largest_errors(result: Result) -> dict[str, tuple[float, float]]:
    """Give each output's largest error and largest value, over all data sets."""
    found: dict[str, tuple[float, float]] = {}
    for check in result.outputs:
        error, size = found.get(check.name, (0.0, 0.0))
        found[check.name] = max(error, check.max_abs_error or 0.0), max(size, check.largest or 1.0)
    return found


def _start_and_memory(old: RecordedResult, now: RecordedResult) -> Iterator[Change]:
    """Yield changes in memory, and in the time to create a session. That is timed only once, so it is a mere note."""
    before, after = old.result.timing, now.result.timing
    if not (before and after) or incomparable(old, now):
        return
    builds = [each.result.build and (each.result.build.engine, each.result.build.timing_cache) for each in (old, now)]
    was_ms, ms = before.session_creation_ms, after.session_creation_ms
    if builds[0] == builds[1] and _moved(was_ms, ms, _CREATION, _LEAST_MS):
        text = f"{was_ms:.0f} to {ms:.0f} ms"
        yield change_of(now.result, "session creation", Effect.NOTE, text, ms / max(was_ms, 1e-9))
    for (where, was), (_, mib) in zip(_memory(before), _memory(after), strict=True):
        if was and mib and _moved(was, mib, _MEMORY, _LEAST_MIB):
            shared = where == "GPU" and any(each.gpu and each.gpu.other_processes for each in (before, after))
            effect = Effect.UNDECIDED if shared else Effect.WORSE if mib > was else Effect.BETTER
            yield change_of(now.result, "memory", effect, f"peak {where} memory {was:.0f} to {mib:.0f} MiB", mib / was)


def _memory(timing: Timing) -> list[tuple[str, float | None]]:
    return [("host", timing.peak_host_memory_mib), ("GPU", timing.gpu.peak_memory_mib if timing.gpu else None)]


def _moved(before: float, after: float, share: float, least: float) -> bool:
    return abs(after - before) > max(least, share * min(before, after))
