"""Check a model with state: the target carries its own state through a prompt and the steps after it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from modeltests.accuracy.steps.tasks import (
    ALONE,
    SHARED,
    AnswerSteps,
    BlameStep,
    CalibrateSteps,
    CheckSteps,
    SeenSteps,
    StepAnswer,
    StepInputs,
)
from modeltests.backends.failures import TaskFailed
from modeltests.common.codec import digest, encode
from modeltests.common.errors import CaseError
from modeltests.common.text import counted
from modeltests.results.calibration import Role, is_too_wide
from modeltests.results.records import Cause, OutputCheck, Status, Stepped
from modeltests.runner.calibrations import Calibrations, is_needed
from modeltests.runner.pair_session import PairSession
from modeltests.runner.plan import Pair
from modeltests.runner.steps.references import References
from modeltests.runner.steps.state import RunningTest
from modeltests.suites.state.finding import find_state, why_not_driven
from modeltests.worker.parent.retries import Retries
from modeltests.worker.tasks import BUDGET_S, Check, Reference

_REMEDY = 'If it has no state, say "state": false in a model list.'
_GAP_REMEDY = 'Qualify it against its FP32 model, and accept single calls with "state": false in a model list.'
_UNDRIVEN_REMEDY = 'In a model list, name its pairs with `state`, or accept single calls with "state": false.'


@dataclass(frozen=True)
class Finding:
    """What came of stepping a model."""

    stepped: Stepped | None = None
    wrong: list[OutputCheck] = field(default_factory=list)  # at the first wrong step
    causes: list[Cause] = field(default_factory=list)
    unchecked: str = ""  # why a wrong step could have passed

    @property
    def symptom(self) -> str:
        """The first wrong step, with its first wrong output."""
        first, *others = self.wrong
        more = f" (and {counted(len(others), 'more output')})" if others else ""
        return f"{first.data_set} is the first that is wrong: {first.name}: {first.message}{more}"

    def message(self, before_cause: str = ". Cause: ") -> str:
        """Give the symptom, and whose fault it is."""
        return before_cause.join([self.symptom, *(cause.text for cause in self.causes)])


def has_state(pair: Pair) -> bool:
    """Say whether a pair's model has an output that feeds one of its inputs."""
    try:
        return find_state(pair.case.plain_model, pair.case.state) is not None
    except CaseError as error:
        raise TaskFailed(Status.ERROR, str(error)) from None


def check_steps(test: RunningTest, references: References, check: Check) -> str:
    """Step a model that has state. Raises TaskFailed for a wrong step, and returns why one could pass, if it could."""
    if not has_state(test.pair):
        why = why_not_driven(test.pair.case.plain_model, test.pair.case.state)
        return why and f"it was not stepped, since {why}. {_UNDRIVEN_REMEDY}"
    found = step_through(test, references, calibrated=bool(check.calibration))
    test.record(stepped=found.stepped, outputs=test.result.outputs + found.wrong, causes=found.causes)
    if found.wrong:
        raise TaskFailed(Status.MISMATCH, found.message())
    return found.unchecked


def with_wrong_step(test: RunningTest, references: References, failure: TaskFailed) -> TaskFailed:
    """Put the first wrong step, if there is one, before the message of a data set's mismatch."""
    if failure.status is not Status.MISMATCH or test.expects_mismatch or not test.settings.diagnose_budget_s:
        return failure
    with suppress(TaskFailed):
        if has_state(test.pair) and (found := step_through(test, references)).wrong:
            test.record(stepped=found.stepped, outputs=test.result.outputs + found.wrong)
            return TaskFailed(
                failure.status, f"{found.message('; ')}. A single call is wrong too, on {failure}", failure.kind
            )
    return failure


def answer_of(session: PairSession, folder: Path) -> StepAnswer:
    """Compute the right outputs of a pair's steps into a folder. Raises TaskFailed."""
    pair = session.pair
    inputs = StepInputs(pair.case.plain_model, replace(pair.draws, state=pair.case.state), pair.case.data_sets)
    return session.call_on_cpu(AnswerSteps(inputs, folder, min(BUDGET_S, session.timeout_s / 4)))


def step_through(session: PairSession, references: References, *, calibrated: bool = False) -> Finding:
    """Step a pair's model in each way that it allows. Raises TaskFailed if the target cannot.

    `calibrated` says that its single calls needed a calibrated bound, so its steps will too.
    """
    pair = session.pair
    try:
        answer = references.steps_of(pair, partial(answer_of, session))
    except TaskFailed as failure:
        return Finding(unchecked=f"its steps have no reference: {str(failure).rstrip('.')}. {_REMEDY}")
    # Its source tells this calibration from that of the data sets.
    check = session.plain_check(Reference((), f"steps {answer.source} {digest(encode(pair.draws))}"))
    if calibrated or is_needed(pair, check):
        check = _with_calibration(session, answer, check)
    seen = _stepped(session, answer, check)
    checks = _all_of(seen)
    may_change = any(not each.passed or is_too_wide(each, check.tolerances) for each in checks)
    if may_change and not check.calibration and check.tolerances.may_calibrate("auto", "on"):
        check = _with_calibration(session, answer, check)
        again = _stepped(session, answer, check)
        excused = any(each.rounding and each.rounding.decided for each in _all_of(again))
        if seen.wrong_step is None or again.wrong_step is not None or excused:  # or else the fault comes and goes
            seen = again
    return _finding(session, answer, check, seen)


def _all_of(seen: SeenSteps) -> list[OutputCheck]:
    return [check for checks in seen.checks.values() for check in checks]


def _with_calibration(session: PairSession, answer: StepAnswer, check: Check) -> Check:
    task = partial(CalibrateSteps, answer, check, session.pair.arithmetic)
    calibrations = Calibrations(session.pool, session.settings.cache)
    found = calibrations.get(session.pair, check.reference, session.timeout_s, session.log, task_in=task)
    return replace(check, calibration=found)


def _stepped(session: PairSession, answer: StepAnswer, check: Check) -> SeenSteps:
    task, setup = CheckSteps(answer, session.request(), check, _wrong_outputs(session)), session.pair.setup
    if setup.provider.compiles:
        return session.call(task)
    retries = Retries(session.pool, session.log)
    return retries.make(lambda worker: worker.call(task, session.folder, session.timeout_s), setup.target, setup.device)


def _wrong_outputs(session: PairSession) -> Path:
    return session.folder / "wrong-steps.npz"


def _finding(session: PairSession, answer: StepAnswer, check: Check, seen: SeenSteps) -> Finding:
    ways, step = list(seen.checks), seen.wrong_step
    used = max((each.tolerance_used or 0.0 for each in _all_of(seen)), default=None)
    stepped = Stepped(answer.prompt, answer.steps, ways, answer.source, answer.in_one_call, used, step)
    problem = check.calibration.problem.rstrip(".") if check.calibration else ""
    if step is None and answer.gap:
        return Finding(stepped, unchecked=f"a wrong cache would pass too, since {answer.gap}. {_GAP_REMEDY}")
    if step is None:
        return Finding(stepped, unchecked=_why_unchecked(seen, check, problem))
    wrong = [each for each in seen.checks[ways[-1]] if not each.passed]
    if problem and check.role is Role.BOUND_ONLY and not check.tolerances.is_pinned(wrong[0].name):
        return Finding(stepped, unchecked=f"its steps cannot be calibrated: {problem}. Set a tolerance in a rule.")
    where = step_name(ways[-1], step)
    return Finding(stepped, [replace(each, data_set=where) for each in wrong], _causes(session, answer, ways[-1], step))


def step_name(way: str, step: int) -> str:
    """Name a step, as the checks that fail at it do in place of a data set."""
    return f"step {step}" if way == ALONE else f"step {step} {way}"


def _why_unchecked(seen: SeenSteps, check: Check, problem: str) -> str:
    for way, checks in seen.checks.items():
        if all(each.weak and not check.tolerances.is_pinned(each.name) for each in checks):
            why = f" It cannot be calibrated: {problem}." if problem else ""
            return f"{way}, the outputs of a wrong step would pass too.{why} Set a tolerance in a rule. {_REMEDY}"
    return ""


def _causes(session: PairSession, answer: StepAnswer, way: str, step: int) -> list[Cause]:
    """Say whether the export or the runtime is at fault, if that can be told."""
    if way == SHARED:
        return [Cause("runtime", "it passes with a new cache at each step, so the runtime is at fault")]
    if not session.settings.diagnose_budget_s:
        return []
    model, budget_s = session.plain_request().model, min(BUDGET_S, session.timeout_s / 4)
    try:
        return session.call_on_cpu(BlameStep(answer, model, way, step, _wrong_outputs(session), budget_s))
    except TaskFailed as failure:
        session.log.append(f"\nthe independent evaluator could not be stepped: {failure}\n")
        return []
