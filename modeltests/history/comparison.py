"""Compare two runs, pair by pair."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from modeltests.history import latency
from modeltests.history.latency import Ratio
from modeltests.results.changes import EFFECTS, Change, Comparison
from modeltests.results.records import Environment, Result, Run, Status, Timing

_NAMED = {"driver": "driver", "tensorrt": "TensorRT", "cuda": "CUDA", "cudnn": "cuDNN"}
_DRIFT, _LEAST_DRIFT = 10, 1e-6  # times; and of the output's largest value, below which an error is only rounding
_MEMORY, _LEAST_MIB = 0.2, 50
_CREATION, _LEAST_MS = 0.5, 50

Found = tuple[str, str, str, float | None]  # the kind, the effect, the text and the ratio


class Measured(NamedTuple):
    effect: str | None  # None if it has not changed
    text: str
    ratio: Ratio | None


@dataclass(frozen=True)
class Side:
    result: Result
    environment: Environment

    @property
    def device(self) -> str | None:
        return self.environment.gpu or self.environment.cpu


def environment_changes(base: Environment, new: Environment) -> list[str]:
    versions = ((name, getattr(base, key), getattr(new, key)) for key, name in _NAMED.items())
    return [f"{name} {before or 'none'} to {after or 'none'}" for name, before, after in versions if before != after]


def paired(base: Run, new: Run) -> Iterator[tuple[Side | None, Side | None]]:
    """The timing mode is no part of a pair's identity, nor the suite's name where each run has only one."""
    one_suite = all(len({result.suite for result in run.results}) <= 1 for run in (base, new))
    groups: dict[tuple[str, ...], tuple[list[Side], list[Side]]] = {}
    for index, run in enumerate((base, new)):
        for result in run.results:
            key = ("" if one_suite else result.suite, result.label, result.target)
            groups.setdefault(key, ([], []))[index].append(
                Side(result, run.environments.get(result.environment, Environment()))
            )
    for before, after in groups.values():
        for side in sorted(before, key=lambda side: not any(side.device == other.device for other in after)):
            after.sort(key=lambda other: (other.device != side.device, other.result.variant != side.result.variant))
            yield side, after.pop(0) if after else None
        yield from ((None, side) for side in after)


def compare_runs(
    base: Run,
    new: Run,
    describe: Callable[[Environment], str],
    min_effect: float | None = None,
    measured: Mapping[str, Measured] | None = None,
) -> Comparison:
    """`measured` holds, by the new result's key, a better measurement than its timing."""
    pairs, changes, steady = list(paired(base, new)), [], 0
    both = [(old, now) for old, now in pairs if old and now and old.result.passed and now.result.passed]
    timed = sum(1 for old, now in both if old.result.timing and now.result.timing)
    for old, now in pairs:
        found = list(_status(old, now))
        if old and now and old.result.passed and now.result.passed:
            found += [*_placement(old.result, now.result), *_drift(old.result, now.result), *_start(old, now)]
            least = latency.MIN_EFFECT if min_effect is None else min_effect
            effect, text, ratio = (measured or {}).get(now.result.key) or _latency(old, now, timed, least)
            named = ", ".join(environment_changes(old.environment, now.environment))
            found += (
                [("latency", effect, f"{text}{named and '; changed: '}{named}", ratio.value if ratio else None)]
                if effect
                else []
            )
            steady += bool(text and not effect)
        result = next(side.result for side in (now, old) if side)
        changes += [
            Change(kind, effect, result.suite, result.label, result.target, text, size)
            for kind, effect, text, size in found
        ]
    machines = (list(dict.fromkeys(map(describe, run.environments.values()))) for run in (base, new))
    return Comparison(
        next(machines), next(machines), len(both), steady, sorted(changes, key=lambda each: EFFECTS.index(each.effect))
    )


def _status(old: Side | None, now: Side | None) -> Iterator[Found]:
    before, after = old and old.result, now and now.result
    if before and not after:
        yield (
            "vanished",
            "note" if before.status is Status.SKIPPED else "worse",
            f"it was {before.status.value}, and has no result now",
            None,
        )
    if not after:
        return
    said = f"{after.status.value}{after.message and ': '}{after.message}"
    if after.failed and not (before and before.failed):
        yield "new failure", "worse", said, None
    elif not before:
        yield "added", "note", after.status.value, None
    elif after.failed:
        earlier = "" if before.status is after.status else f"it was {before.status.value}, and is now "
        yield "still failing", "note", earlier + said, None
    elif after.passed and not before.passed:
        yield "fixed", "better", f"it was {before.status.value}, and passes now", None
    elif before.passed and not after.passed:
        yield (
            "vanished" if after.status is Status.SKIPPED else "new failure",
            "worse",
            f"it passed, and is now {said}",
            None,
        )
    elif before.failed:
        yield "excused", "note", f"it was {before.status.value}, and is now {said}", None


def _placement(before: Result, after: Result) -> Iterator[Found]:
    """A fusion changes the share too, so the count of nodes that went elsewhere must move with it."""
    if not (before.placement and after.placement):
        return
    (old_share, old_away), (share, away) = _own_share(before), _own_share(after)
    if (share - old_share) * (old_away - away) > 0:
        text = f"its provider ran {old_share:.1%} of the nodes, now {share:.1%} ({old_away} elsewhere, then {away})"
        yield "placement", "worse" if share < old_share else "better", text, None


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
            yield (
                "drift",
                "note",
                f"the error of {name} grew from {old:.2g} to {error:.2g}, and still passes",
                error / old if old else None,
            )


def _incomparable(old: Side, now: Side) -> str:
    before, after = old.result.timing, now.result.timing
    if not (before and after):
        return f"only the {'base' if before else 'new'} run timed it"
    settings = [
        json.dumps({k: v for k, v in side.result.variant.items() if k != "timing_mode"}, sort_keys=True)
        for side in (old, now)
    ]
    facts = {
        "device": (old.device, now.device),
        "number of CPUs": (None, None)
        if old.environment.gpu
        else (old.environment.cpu_count, now.environment.cpu_count),
        "timing mode": (before.mode, after.mode),
        "variant": (settings[0], settings[1]),
        "input shapes": (before.input_shapes, after.input_shapes),
    }
    other = (f"another {name} ({one}, then {two})" for name, (one, two) in facts.items() if one != two)
    contents = {side.result.content for side in (old, now)}
    return next(other, "the model or its data changed" if len(contents - {None}) > 1 else "")


def _latency(old: Side, now: Side, comparisons: int, min_effect: float) -> Measured:
    before, after = old.result.timing, now.result.timing
    if not (before or after):
        return Measured(None, "", None)
    if (why := _incomparable(old, now)) or not (before and after):
        return Measured("inconclusive", why, None)
    if not min(before.latency_ms.median, after.latency_ms.median) > 0:
        return Measured("inconclusive", "a latency of zero", None)
    ratio = latency.of_timings(before, after, comparisons)
    text = f"{before.latency_ms.median:.4g} to {after.latency_ms.median:.4g} ms, {ratio}"
    if unstable := [*before.unstable, *after.unstable]:
        return Measured("inconclusive", f"{text}; unstable: {unstable[0]}", ratio)
    return Measured(ratio.effect(min_effect), text, ratio)


def _start(old: Side, now: Side) -> Iterator[Found]:
    """Creating a session is timed once, which is too little to fail on."""
    before, after = old.result.timing, now.result.timing
    if not (before and after) or _incomparable(old, now):
        return
    builds = [each.result.build and (each.result.build.engine, each.result.build.timing_cache) for each in (old, now)]
    if builds[0] == builds[1] and _moved(before.session_creation_ms, after.session_creation_ms, _CREATION, _LEAST_MS):
        text = f"{before.session_creation_ms:.0f} to {after.session_creation_ms:.0f} ms"
        yield "session creation", "note", text, after.session_creation_ms / max(before.session_creation_ms, 1e-9)
    for (where, was), (_, mib) in zip(_memory(before), _memory(after), strict=True):
        if was and mib and _moved(was, mib, _MEMORY, _LEAST_MIB):
            shared = where == "GPU" and any(each.gpu and each.gpu.other_processes for each in (before, after))
            effect = "inconclusive" if shared else "worse" if mib > was else "better"
            yield "memory", effect, f"peak {where} memory {was:.0f} to {mib:.0f} MiB", mib / was


def _memory(timing: Timing) -> list[tuple[str, float | None]]:
    return [("host", timing.peak_host_memory_mib), ("GPU", timing.gpu.peak_memory_mib if timing.gpu else None)]


def _moved(before: float, after: float, share: float, least: float) -> bool:
    return abs(after - before) > max(least, share * min(before, after))
