"""Propose the tightest rule that passes a mismatch, or give the reason why no tolerance should."""

import glob
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from modeltests.common.text import counted
from modeltests.results.records import Environment, OutputCheck, Result, Rounding, Status
from modeltests.results.run import Run

_XFAIL = 'expect the failure with "action": "xfail" until it is mended'
_UNCHECKED = (
    "no check could have failed a wrong answer, which no tolerance mends. Give it test data with outputs, "
    'or accept that with "action": "xfail" and "expect": "unchecked".'
)
_TOO_OLD = "these results are from an earlier modeltests, and lack figures that a safe rule needs. Run it again."


@dataclass(frozen=True)
class Proposal:
    """A new rule for one output, or else the reason for refusing one."""

    subject: str
    rule: dict[str, Any] | None
    refusal: str = ""


@dataclass(frozen=True)
class _Seen:
    check: OutputCheck
    result: Result
    environment: Environment


def propose(runs: Sequence[Run], margin: float) -> Iterator[Proposal]:
    """Yield a proposal for each output that failed, by case, target and GPU. Its passing data sets count too.

    Each pair that was unchecked gets a refusal.
    """
    unchecked = (result for run in runs for result in run.results if result.status is Status.UNCHECKED)
    for subject in dict.fromkeys(f"{result.case} on {result.target}" for result in unchecked):
        yield Proposal(subject, None, _UNCHECKED)
    groups: dict[tuple[Any, ...], list[_Seen]] = defaultdict(list)
    several = any(len({result.suite for result in run.results}) > 1 for run in runs)
    for run in runs:
        for result in run.results:
            environment = run.environments[result.environment]
            suite, gpu = result.suite if several else None, environment.compute_capability
            place = (suite, result.case, result.target, gpu, result.variant.get("tf32"))
            for check in _own_verdicts(result.outputs):
                groups[(*place, check.name)].append(_Seen(check, result, environment))
    for (suite, case, target, gpu, tf32, output), seen in groups.items():
        if failed := [each for each in seen if not each.check.passed and each.result.status is Status.MISMATCH]:
            subject = f"{case} on {target}{f' ({gpu})' if gpu else ''}: {output}"
            selectors = {"suite": suite and glob.escape(suite), "case": glob.escape(case), "target": target}
            selectors |= {"gpu": gpu, "tf32": tf32 if gpu else None, "output": glob.escape(output)}
            selectors = {key: value for key, value in selectors.items() if value is not None}
            yield _proposal(subject, selectors, failed, seen, margin)


def _own_verdicts(checks: list[OutputCheck]) -> list[OutputCheck]:
    """Leave out the outputs of a table of detections that only repeat the verdict of its first."""
    first = {check.data_set: check for check in reversed(checks) if check.compare == "detections"}
    return [check for check in checks if check.compare != "detections" or check is first[check.data_set]]


def _proposal(
    subject: str, selectors: dict[str, Any], failed: list[_Seen], seen: list[_Seen], margin: float
) -> Proposal:
    if refusal := next(filter(None, map(_beyond_tolerances, failed)), ""):
        return Proposal(subject, None, refusal)
    atol, rtol = _tightest([each.check for each in failed], margin)
    if any(_becomes_weak(each.check, atol, rtol) for each in seen):
        advice = f'Use "compare": "top-k" for class scores or "cosine" for an embedding, or {_XFAIL}.'
        need = f"it needs atol={atol:g} and rtol={rtol:g}, at which a wrong answer would pass too."
        return Proposal(subject, None, f"{need} {advice}")
    worst = max(failed, key=lambda each: each.check.tolerance_used or math.inf)
    check, machine, causes = worst.check, worst.environment, [cause.text for cause in worst.result.causes]
    used, rounding = "no tolerance", check.rounding or "the model was not calibrated, so this may not be rounding"
    if check.tolerance_used and check.tolerance_used < Rounding.MOST_RATIO:
        used = f"{check.tolerance_used:.3g} times atol={check.atol:g}, rtol={check.rtol:g}"
    evidence = [
        f"On {machine.gpu or machine.cpu} with ONNX Runtime {machine.onnxruntime}, {check.differing} of {check.total} "
        f"values differed by up to {check.max_abs_error:.3g} ({used}), the worst of {counted(len(seen), 'check')}",
        *(text[:1].upper() + text[1:] for text in [str(rounding), *causes]),
        f"The margin is {margin:.0%}",
    ]
    return Proposal(subject, selectors | {"atol": atol, "rtol": rtol, "reason": ". ".join(evidence) + "."})


def _beyond_tolerances(seen: _Seen) -> str:
    """Say why no tolerance should pass this failure, if there is a reason."""
    check, trace = seen.check, f"Find the node with `explain`, or {_XFAIL}."
    if any(cause.kind == "order" for cause in seen.result.causes):
        return 'the same rows came in another order. Use "compare": "detections" for boxes, or "rows".'
    if check.compare not in ("elementwise", "rows"):
        return f"it fails under {check.compare}, which already allows for rounding. {trace}"
    if check.non_finite:
        return f"it holds NaN or infinity, which no tolerance passes. {trace}"
    if seen.result.content is None:
        return _TOO_OLD
    if check.max_abs_error is None or check.mean_abs_error is None:
        advice = f'For a detector, use "compare": "detections"; or {_XFAIL}.'
        return f"a shape, a type or an exact value differs, which no tolerance passes. {advice}"
    if check.largest is None:
        return _TOO_OLD
    if check.portrait and check.portrait.changes_class:
        return f"the highest score is at another index, so a tolerance would hide a changed class. {trace}"
    if check.rounding and not check.rounding.explained:
        return f"{check.rounding}, so a tolerance would hide a fault. {trace}"
    return ""


def _tightest(checks: list[OutputCheck], margin: float) -> tuple[float, float]:
    """Return `atol` and `rtol` grown by one factor, unless growing `atol` alone allows the largest value much less."""
    largest = max(check.largest or 0.0 for check in checks)
    error = max(check.max_abs_error or 0.0 for check in checks)
    alone = _rounded_up(error * (1 + margin)), max(check.rtol for check in checks)
    if any(check.tolerance_used is None for check in checks):  # the tolerance was zero
        return alone
    needs = ((check.atol * (check.tolerance_used or 0), check.rtol * (check.tolerance_used or 0)) for check in checks)
    atol, rtol = (_rounded_up(max(column) * (1 + margin)) for column in zip(*needs, strict=True))
    return alone if 2 * (alone[0] + alone[1] * largest) < atol + rtol * largest else (atol, rtol)


def _becomes_weak(check: OutputCheck, atol: float, rtol: float) -> bool:
    """Say whether zeros or a decoy would pass at this tolerance. A pass that was weak already does not count."""
    if check.weak and check.passed:
        return False
    if check.weak or rtol >= 1 or (check.largest is not None and check.largest <= atol + rtol * check.largest):
        return True
    widening = max((new / old for new, old in ((atol, check.atol), (rtol, check.rtol)) if old), default=0.0)
    return check.headroom is not None and widening >= check.headroom


def _rounded_up(value: float) -> float:
    """Round up to two digits, and past any rounding in the figure itself."""
    if not value:
        return 0.0
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value * (1 + 1e-5) / step) * step:.2g}")
