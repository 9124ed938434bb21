"""Judge how a pair's status, its check and its answer changed between two runs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from modeltests.common.text import gist
from modeltests.gate.answers import changed_answer, is_wrong_as_before
from modeltests.gate.pairing import RecordedResult, change_of
from modeltests.gate.strength import other_tolerance, paired_checks, weaker_check
from modeltests.results.changes import (
    CHANGED_ANSWER,
    EXCUSED,
    NEW_FAILURE,
    NOT_CHECKED,
    OTHER_TOLERANCE,
    WEAKER_CHECK,
    Change,
    Effect,
)
from modeltests.results.records import Result, Status
from modeltests.results.run import needs_attention

_GROWTH = 2  # times, by which a mismatch's error must grow to be another failure


def status_changes(before: Result | None, after: Result | None) -> Iterator[Change]:
    """Yield the change, if there is one. None stands for a run that lacks the pair."""
    if before and not after:
        effect = Effect.NOTE if before.status is Status.SKIPPED else Effect.WORSE
        yield change_of(before, "vanished", effect, f"it was {before.status.value}, and has no result now")
    if not after:
        return
    if before and after.failed and is_wrong_as_before(before, after):
        yield failure("still failing", Effect.NOTE, after, "the base gave this answer too, unchecked: ")
    elif after.failed and not (before and before.failed):
        yield failure(NEW_FAILURE, Effect.WORSE, after)
    elif before and (lost := _lost(before, after)):
        yield lost
    elif after.status is Status.UNCHECKED:
        if before and before.passed and before.proven:
            yield failure(WEAKER_CHECK, Effect.WORSE, after, "it passed, and is now ")
        else:
            yield failure(NOT_CHECKED, Effect.UNDECIDED, after)
    elif not before:
        yield change_of(after, "added", Effect.NOTE, after.status.value)
    elif went_wrong(before) and went_wrong(after) and before.failed == after.failed:
        if difference := how_it_differs(before, after):
            effect = Effect.WORSE if after.failed or _non_finite(after) > _non_finite(before) else Effect.UNDECIDED
            yield failure("different failure", effect, after, f"{difference}; now ")
        elif after.failed:
            yield failure("still failing", Effect.NOTE, after)
    elif after.passed and not before.passed:
        if tolerance := other_tolerance(before, after):
            text = f"it was {before.status.value}, and passes under another tolerance: {tolerance}"
            yield change_of(after, OTHER_TOLERANCE, Effect.UNDECIDED, text)
        else:
            yield change_of(after, "fixed", Effect.BETTER, f"it was {before.status.value}, and passes now")
    elif before.passed and not after.passed:
        kind = "vanished" if after.status is Status.SKIPPED else NEW_FAILURE
        yield failure(kind, Effect.WORSE, after, "it passed, and is now ")
    elif needs_attention(before):
        yield failure(EXCUSED, Effect.NOTE, after, f"it was {before.status.value}, and is now ")


def same_answers(pairs: Iterable[tuple[RecordedResult, RecordedResult]]) -> list[tuple[RecordedResult, RecordedResult]]:
    """Leave out the pairs whose answer changed, since the time that a wrong answer takes says nothing."""
    return [(old, now) for old, now in pairs if not _new_answer(old.result, now.result)]


def _new_answer(before: Result, after: Result) -> str:
    """Say how the answer changed, for a pair that agrees with its own run's reference both times."""
    if after.covered and after.covered.is_whole:  # the new answer is known to be right
        return ""
    agreed = all(each.outputs and all(check.passed for check in each.outputs) for each in (before, after))
    return changed_answer(before, after) if agreed and not (before.failed or after.failed) else ""


def _lost(before: Result, after: Result) -> Change | None:
    """Find what makes a pair worse although it does not fail: another answer, or a weaker check."""
    if answer := _new_answer(before, after):
        return change_of(after, CHANGED_ANSWER, Effect.WORSE, answer)
    if not went_wrong(after) and (weaker := weaker_check(before, after)):
        return change_of(after, WEAKER_CHECK, Effect.WORSE, weaker)
    return None


def went_wrong(result: Result) -> bool:
    """Say whether a result is a failure, expected or not."""
    return result.failed or result.status is Status.XFAIL


def failure(kind: str, effect: Effect, result: Result, lead: str = "") -> Change:
    """Describe a result by its status and message, with its cause set apart."""
    text = lead + result.status.value
    if result.symptom:
        text += f": {result.symptom}"
    return replace(change_of(result, kind, effect, text), cause=result.cause)


def how_it_differs(before: Result, after: Result) -> str:
    """Say what the records show to be different about two failures; nothing if they may be the same one."""
    if before.status is not after.status:
        return f"it was {before.status.value}"
    if not (before.outputs and after.outputs):
        same = gist(before.symptom) == gist(after.symptom) and not (before.outputs or after.outputs)
        return "" if same else f"it was {before.status.value} in another way ({before.symptom})"
    if before.content != after.content:
        return ""
    for old, check in paired_checks(before, after):
        if not check.passed and _draw(before, check.data_set) == _draw(after, check.data_set):
            if check.non_finite > old.non_finite:
                return f"{check.name} had {old.non_finite} non-finite values, and has {check.non_finite}"
            error, was = check.max_abs_error, old.max_abs_error
            if was is not None and (error is None or error > _GROWTH * was):
                return f"{check.name} was off by at most {was:.3g}"
    return ""


def _draw(result: Result, data_set: str) -> dict[str, str] | None:
    return result.drawn.data_sets.get(data_set) if result.drawn else None


def _non_finite(result: Result) -> int:
    return sum(check.non_finite for check in result.outputs)
