"""Tell whether a pair was checked as well in the new run as in the base."""

from collections.abc import Iterator

from modeltests.results.records import REFERENCES, OutputCheck, Result

_GROWTH = 2  # times, by which an error may move between runs and still be the same


def weaker_check(before: Result, after: Result) -> str:
    """Say how the check of a pair that did not fail is weaker than it was. Return "" if it is not."""
    if not (before.outputs and after.outputs):
        return ""
    order = list(REFERENCES)
    was, now = before.reference or "", after.reference or ""
    if was in order and now in order and order.index(now) > order.index(was):
        return f"it was checked against {REFERENCES[was]}, and now only against {REFERENCES[now]}"
    if was == now == "stored" and after.stored_checks < before.stored_checks:
        return f"{before.stored_checks} stored outputs were checked, and now only {after.stored_checks}"
    if not (before.passed and after.passed):
        return ""
    if before.stepped and not after.stepped:
        return "it was stepped through its state, and now is not"
    if before.proven and not after.proven:
        return "a wrong answer would have failed it, and now could pass"
    for old, new in _loosened(before, after):
        calibrated = new.rounding and new.rounding.decided
        if not calibrated and _error(new) > max(old.atol, _GROWTH * _error(old)):
            return f"its error grew from {_error(old):.2g} to {_error(new):.2g}, and {_described(old, new)}"
    return ""


def other_tolerance(before: Result, after: Result) -> str:
    """Name the change of tolerance under which a mismatch passes now. Return "" if its answer got better instead."""
    for old, new in _loosened(before, after):
        if not old.passed and _error(new) >= min(old.atol, _error(old)):
            return _described(old, new)
    if before.frozen_rules != after.frozen_rules:  # a rule may set what no check records, such as a least cosine
        for old, new in paired_checks(before, after):
            if not old.passed and old.max_abs_error and old.max_abs_error == new.max_abs_error:
                return f"{new.name} has the same error under other rules"
    return ""


def paired_checks(before: Result, after: Result) -> Iterator[tuple[OutputCheck, OutputCheck]]:
    """Yield the two checks of each output that both results have."""
    earlier = {(check.data_set, check.name): check for check in before.outputs}
    for new in after.outputs:
        if old := earlier.get((new.data_set, new.name)):
            yield old, new


def _loosened(before: Result, after: Result) -> Iterator[tuple[OutputCheck, OutputCheck]]:
    for old, new in paired_checks(before, after):
        if new.atol > old.atol or new.rtol > old.rtol or new.compare != old.compare:
            yield old, new


def _error(check: OutputCheck) -> float:
    return check.max_abs_error or 0.0


def _described(old: OutputCheck, new: OutputCheck) -> str:
    was, now = (f"atol {check.atol:g}, rtol {check.rtol:g}" for check in (old, new))
    if new.compare != old.compare:
        was, now = old.compare, new.compare
    return f"the tolerance of {new.name} went from {was} to {now}"
