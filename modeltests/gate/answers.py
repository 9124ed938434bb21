"""Tell whether a case with no stored outputs gives another answer than it gave in an earlier run."""

import math

from modeltests.results.records import Answer, Result

_ALLOWED = 0.002  # the RMS of a change, as a share of the output's
_ALLOWED_AFTER_A_JUMP = 0.1
_FLIPS, _FLIPPED_SHARE = 2, 0.25  # near ties may add or drop this many rows of a list, or this share of them
_TIMES_ROUNDING = 10  # where a run has shown how far rounding moves an output


def changed_answer(before: Result, after: Result) -> str:
    """Describe the first output whose answer differs. Return "" if none does, or if the model or its data differ."""
    if before.content != after.content:
        return ""
    earlier = {(each.data_set, each.name, each.inputs): each for each in before.answers}
    for new in after.answers:
        old = earlier.get((new.data_set, new.name, new.inputs))
        if old and (change := _change(old, new, max(_rounding(before, old), _rounding(after, new)))):
            return f"{new.data_set}: '{new.name}' {change}, for the same model and inputs"
    return ""


def is_wrong_as_before(before: Result, after: Result) -> bool:
    """Say whether a mismatch is in an answer that passed only because the CPU provider was compared with itself."""
    if not (before.passed and before.reference == "cpu" and any(cause.kind == "kernel" for cause in after.causes)):
        return False
    earlier = {(each.data_set, each.inputs) for each in before.answers}
    comparable = any((each.data_set, each.inputs) in earlier for each in after.answers)
    return comparable and before.content == after.content and not changed_answer(before, after)


def _change(old: Answer, new: Answer, rounding: float) -> str:
    if old.shape != new.shape:
        if new.jumps and _is_nearly_as_long(old.shape, new.shape):
            return ""
        return f"had the shape {old.shape}, and now has {new.shape}"
    if len(old.sums) != len(new.sums):
        return ""
    moved, size = math.dist(old.sums, new.sums) / math.sqrt(len(new.sums)), max(old.rms, new.rms)
    allowed = size * (_ALLOWED_AFTER_A_JUMP if new.jumps else _ALLOWED)
    if moved <= max(allowed, _TIMES_ROUNDING * rounding):
        return ""
    return f"has changed by about {100 * moved / size:.2g}% of its size" if moved < size else "has changed altogether"


def _is_nearly_as_long(old: list[int], new: list[int]) -> bool:
    if len(old) != len(new):
        return False
    return all(abs(was - now) <= max(_FLIPS, _FLIPPED_SHARE * max(was, now)) for was, now in zip(old, new, strict=True))


def _rounding(result: Result, answer: Answer) -> float:
    """Give the RMS error that the CPU's rounding explains in an output, as far as its calibration shows that."""
    for check in result.outputs:
        if (check.data_set, check.name) == (answer.data_set, answer.name) and check.rounding:
            if check.rounding.is_of_cpu:
                return check.rounding.predicted_rms or 0.0
            return math.inf if check.rounding.weak else 0.0
    return 0.0
