"""Compare two runs, pair by pair. `compare`, `run --baseline` and `qualify` all end here."""

from collections.abc import Callable, Iterator, Mapping

from modeltests.history.latency import LatencyVerdict, incomparable, means, recorded
from modeltests.history.pairing import Found, Side, paired, passed_in_both
from modeltests.history.statuses import status_changes
from modeltests.results.changes import EFFECTS, EXCUSED, Change, Comparison, Verdicts
from modeltests.results.ratios import MIN_EFFECT
from modeltests.results.records import Environment, Result, Run, Status, Timing

_NAMED = {"driver": "driver", "tensorrt": "TensorRT", "cuda": "CUDA", "cudnn": "cuDNN"}
_DRIFT, _LEAST_DRIFT = 10, 1e-6  # times; and of the output's largest value, below which an error is only rounding
_MEMORY, _LEAST_MIB = 0.2, 50
_CREATION, _LEAST_MS = 0.5, 50


def environment_changes(base: Environment, new: Environment) -> list[str]:
    """Name the libraries and the variables that differ."""
    versions = [(name, getattr(base, key), getattr(new, key)) for key, name in _NAMED.items()]
    versions += [(name, base.variables.get(name), new.variables.get(name)) for name in base.variables | new.variables]
    return [f"{name} {before or 'none'} to {after or 'none'}" for name, before, after in versions if before != after]


def compare_runs(
    base: Run,
    new: Run,
    describe: Callable[[Environment], str],
    min_effect: float | None = None,
    measured: Mapping[str, LatencyVerdict] | None = None,
    *,
    statuses: Mapping[str, Found] | None = None,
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
    timings = recorded(both, spreads or {})
    first = {key: each.judge(len(timings), least) for key, each in timings.items()}
    changes, unchanged, verdicts = list[Change](), list[Change](), list[list[str | None]]()
    for old, now in paired(base, new):
        result = next(side.result for side in (now, old) if side)
        known = (statuses or {}).get(result.key) or _unreached(old, now, base.run.complete, cut_short)
        found = [known] if known else list(status_changes(old.result if old else None, now.result if now else None))
        if old and now and old.result.passed and now.result.passed:
            found += [*_placement(old.result, now.result), *_drift(old.result, now.result), *_start(old, now)]
            if latency := again.get(result.key) or first.get(result.key) or _not_compared(old, now):
                if latency.effect:
                    found.append(_latency(latency, old, now))
                else:
                    unchanged.append(_change(_latency(latency, old, now), result))
        elif strict and now and now.result.timing:
            found.append(Found("latency", "inconclusive", "the base has no timing of it"))
        changes += [_change(each, result) for each in found]
        judged = old and now and result.status is not Status.SKIPPED and all(each.kind != EXCUSED for each in found)
        if judged or any(each.effect != "note" for each in found):
            verdicts.append([each.effect for each in found])
    steady = len(unchanged)
    for effect, mean in means(both, first, again, least):
        (changes if effect else unchanged).append(mean)
        verdicts.append([effect])
    changes.sort(key=lambda each: EFFECTS.index(each.effect))
    before, after = (_described(run, describe) for run in (base, new))
    if before == after:  # two builds of one version
        before, after = (_described(run, lambda each: describe(each) + _build(each)) for run in (base, new))
    return Comparison(before, after, len(both), steady, changes, Verdicts.of(verdicts), unchanged, strict)


def _described(run: Run, describe: Callable[[Environment], str]) -> list[str]:
    return list(dict.fromkeys(map(describe, run.environments.values())))


def _build(environment: Environment) -> str:
    return f", build {environment.onnxruntime_build[:8]}" if environment.onnxruntime_build else ""


def _change(found: Found, result: Result) -> Change:
    return Change(suite=result.suite, case=result.label, target=result.target, **found._asdict())


def _unreached(old: Side | None, now: Side | None, base_is_whole: bool, cut_short: bool) -> Found | None:
    side = (
        "new" if cut_short and not now else "base" if not (base_is_whole or old) and now and now.result.passed else ""
    )
    return Found("not reached", "inconclusive", f"the {side} run ended before it came to this") if side else None


def _not_compared(old: Side, now: Side) -> LatencyVerdict | None:
    return (
        LatencyVerdict("inconclusive", incomparable(old, now), None) if old.result.timing or now.result.timing else None
    )


def _latency(latency: LatencyVerdict, old: Side, now: Side) -> Found:
    named = ", ".join(environment_changes(old.environment, now.environment))
    text, ratio = f"{latency.text}{named and '; changed: '}{named}", latency.ratio.value if latency.ratio else None
    return Found(latency.kind, latency.effect or "note", text, ratio, profile=latency.profile)


def _placement(before: Result, after: Result) -> Iterator[Found]:
    """A fusion changes the share too, so the count of nodes that went elsewhere must move with it."""
    if not (before.placement and after.placement):
        return
    (old_share, old_away), (share, away) = _own_share(before), _own_share(after)
    if (share - old_share) * (old_away - away) > 0:
        text = f"its provider ran {old_share:.1%} of the nodes, now {share:.1%} ({old_away} elsewhere, then {away})"
        yield Found("placement", "worse" if share < old_share else "better", text)


def _own_share(result: Result) -> tuple[float, int]:
    word = result.target.removesuffix("-fp16").removesuffix("ExecutionProvider").lower()
    own = sum(count for name, count in result.placement.items() if name.lower().startswith(word) or name == "TensorRT")
    total = sum(result.placement.values())
    return own / total if total else 1.0, total - own


def _drift(before: Result, after: Result) -> Iterator[Found]:
    for name in dict.fromkeys(check.name for check in after.outputs):
        earlier, checks = ([check for check in each.outputs if check.name == name] for each in (before, after))
        old, error = (max((check.max_abs_error or 0.0 for check in each), default=0.0) for each in (earlier, checks))
        floor = _LEAST_DRIFT * max(check.largest or 1.0 for check in checks)
        if earlier and error >= _DRIFT * old * (1 - 1e-9) and error > floor:
            yield Found(
                "drift",
                "note",
                f"the error of {name} grew from {old:.2g} to {error:.2g}, and still passes",
                error / old if old else None,
            )


def _start(old: Side, now: Side) -> Iterator[Found]:
    """Creating a session is timed once, which is too little to fail on."""
    before, after = old.result.timing, now.result.timing
    if not (before and after) or incomparable(old, now):
        return
    builds = [each.result.build and (each.result.build.engine, each.result.build.timing_cache) for each in (old, now)]
    if builds[0] == builds[1] and _moved(before.session_creation_ms, after.session_creation_ms, _CREATION, _LEAST_MS):
        text = f"{before.session_creation_ms:.0f} to {after.session_creation_ms:.0f} ms"
        yield Found("session creation", "note", text, after.session_creation_ms / max(before.session_creation_ms, 1e-9))
    for (where, was), (_, mib) in zip(_memory(before), _memory(after), strict=True):
        if was and mib and _moved(was, mib, _MEMORY, _LEAST_MIB):
            shared = where == "GPU" and any(each.gpu and each.gpu.other_processes for each in (before, after))
            effect = "inconclusive" if shared else "worse" if mib > was else "better"
            yield Found("memory", effect, f"peak {where} memory {was:.0f} to {mib:.0f} MiB", mib / was)


def _memory(timing: Timing) -> list[tuple[str, float | None]]:
    return [("host", timing.peak_host_memory_mib), ("GPU", timing.gpu.peak_memory_mib if timing.gpu else None)]


def _moved(before: float, after: float, share: float, least: float) -> bool:
    return abs(after - before) > max(least, share * min(before, after))
