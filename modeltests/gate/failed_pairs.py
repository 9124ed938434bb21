"""Judge the pairs of a qualification that did not simply pass on both builds."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from modeltests.backends.failures import TaskFailed
from modeltests.common.scratch import temporary_folder
from modeltests.gate.interleaved import Contender
from modeltests.gate.pairing import change_of
from modeltests.gate.statuses import failure, how_it_differs, went_wrong
from modeltests.options.settings import Settings
from modeltests.results.changes import EXCUSED, NOT_CHECKED, Change, Effect
from modeltests.results.records import Result, Status
from modeltests.runner.pair_session import open_pair_session
from modeltests.runner.steps.references import OWN_REFERENCE
from modeltests.worker.parent.pool import Need
from modeltests.worker.tasks import Experiment, Observation

_NEW_IS_RIGHT = "the new build gives the independent answer, and the base does not (it was not timed): "
_BASE_IS_RIGHT = "the base build gives the independent answer, and the new one does not"
_EITHER_IS_RIGHT = "the two builds give different answers, and nothing shows which is right. Store the right outputs"
_BASE_PASSES = "the base build passes on the same model and data, so the fault came with the new build"


def judge_failure(before: Result, after: Result, contenders: Sequence[Contender], settings: Settings) -> Change | None:
    """Give the verdict where having both builds at hand tells more than their two results do."""
    if _proves_nothing(after) and not (before.passed and before.proven):  # or else its check got weaker, which is worse
        return failure(NOT_CHECKED, Effect.UNDECIDED, after, "no check of it would fail a wrong answer: ")
    if before.passed and after.failed:
        causes = [cause.text for cause in after.causes if cause.kind != "data"]  # the base has cleared the data
        if after.outputs and _is_settled(after):
            causes.append(_BASE_IS_RIGHT)
        usual = _BASE_PASSES if after.reference == "stored" or not after.outputs else _EITHER_IS_RIGHT
        return replace(failure("new failure", Effect.WORSE, after), cause="; ".join(causes) or usual)
    if after.passed and before.status is Status.MISMATCH and _is_settled(before):
        return change_of(after, "fixed", Effect.BETTER, _NEW_IS_RIGHT + before.symptom)
    if after.passed and before.failed and not before.outputs:
        checked = "agrees with itself" if OWN_REFERENCE in after.warnings else "passes"
        lead = f"the new build {checked}, but the base cannot run it, so there is nothing to compare: "
        return failure(NOT_CHECKED, Effect.UNDECIDED, before, lead)
    if before.status is after.status is Status.SKIPPED:
        return failure(EXCUSED, Effect.NOTE, after)
    if not (went_wrong(before) and went_wrong(after)) or before.failed != after.failed:
        return None
    difference = how_it_differs(before, after)
    cannot_run = after.failed and before.status is after.status and not before.outputs  # each build has its own words
    if not after.outputs and (cannot_run or not difference):
        kind, effect = (NOT_CHECKED, Effect.UNDECIDED) if after.failed else (EXCUSED, Effect.NOTE)
        return failure(kind, effect, after, "neither build can run it: ")
    if before.status is not after.status or not before.outputs or all(check.passed for check in after.outputs):
        return None
    try:
        base, new = _outputs_compared(contenders, settings)
    except TaskFailed as error:
        why = f"its outputs on the two builds could not be compared ({error})"
    else:
        if new.like_the_first:
            return failure("still failing", Effect.NOTE, after, "both builds give the same outputs: ")
        why = "the base gives other outputs each time"
        difference = difference or ("the two builds give different outputs" if base.repeats and not base.passes else "")
    if difference:
        return failure("different failure", Effect.WORSE, after, f"{difference}; now ")
    return failure(NOT_CHECKED, Effect.UNDECIDED, after, f"it fails on both builds, and {why}: ")


def _proves_nothing(result: Result) -> bool:
    """Say whether a pair ran, and a wrong answer would have ended in the same way."""
    refused_as_weak = result.status is Status.ERROR and "--fail-weak" in result.message
    return result.status is Status.UNCHECKED or refused_as_weak or (result.passed and not result.proven)


def _is_settled(failed: Result) -> bool:
    """Say whether the independent answer shows a build to be wrong, and not just unlike the base's CPU provider."""
    covered = failed.covered
    return bool(covered and (covered.is_whole or (covered.nodes and failed.nodes and failed.nodes.wrong)))


def _outputs_compared(contenders: Sequence[Contender], settings: Settings) -> list[Observation]:
    """Run both builds on every data set. The second observation says if they agree, within the tolerances."""
    with ExitStack() as stack:
        base, new = (stack.enter_context(open_pair_session(each.pool, each.pair, settings)) for each in contenders)
        reference = stack.enter_context(base.reference())
        kept = stack.enter_context(temporary_folder(base.pool.scratch, "outputs-"))
        seen = []
        for session in (base, new):
            task = Experiment(
                session.request(reference.data_sets),
                session.check(reference),
                kept,
                first=session is base,
                evaluator=False,
            )
            seen.append(session.call(task, Need.FRESH))
    return seen
