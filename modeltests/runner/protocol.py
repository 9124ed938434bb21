"""The whole life of one test: one case on one target."""

from modeltests.backends.failures import Failure, TaskFailed
from modeltests.backends.session import SessionRequest
from modeltests.results.records import Status
from modeltests.runner.outcomes import Finished, concluded
from modeltests.runner.steps import calibration, stepping, strengthening, verdict
from modeltests.runner.steps.diagnosis import diagnose
from modeltests.runner.steps.ep_context import check_round_trip
from modeltests.runner.steps.nodes import check_nodes
from modeltests.runner.steps.references import References
from modeltests.runner.steps.state import RunningTest
from modeltests.runner.steps.timing import put_under_load, time_model
from modeltests.runner.steps.validation import keep_failing_draw, prepare, validate
from modeltests.worker.tasks import Check, Validation


def run_test(test: RunningTest, references: References) -> Finished:
    """Get the reference, calibrate, validate, diagnose a failure, step through any state, time, and give the result.

    A step that fails raises TaskFailed, which ends the test. The result keeps what the steps before it found.
    """
    pair, started_s = test.pair, test.pool.lock.unwaited_s() - test.spent_s
    status, message, ran = Status.PASS, "", True
    try:
        reference = references.get(pair, test.timeout_s, test.log)
        try:
            check, validation = _checked(test, *prepare(test, reference))
        except TaskFailed as failure:
            keep_failing_draw(test, reference, str(failure))
            raise stepping.with_wrong_step(test, references, failure) from None
        steps_unchecked = stepping.check_steps(test, references, check)
        test.passed = validation, check
        if pair.setup.writes_context and not pair.concurrency:
            check_round_trip(test, validation.session, check)
        if pair.concurrency:
            put_under_load(test, validation, check)
        elif test.settings.timed and pair.decision.action != "skip":
            time_model(test, validation, check)
        unchecked = references.why_unchecked(pair, reference) or strengthening.why_unchecked(test, check)
        if message := unchecked or steps_unchecked:
            status = Status.UNCHECKED
    except TaskFailed as failure:
        status, message, ran = failure.status, str(failure), failure.kind is not Failure.DAMAGED_FILE
        test.record(failure=failure.kind.value)
    test.warn(test.retries.warnings)
    result = concluded(pair, test.result, status, message, test.pool.lock.unwaited_s() - started_s, ran=ran)
    outputs = test.wrong_outputs if status is not Status.PASS and test.wrong_outputs.exists() else None
    return Finished(pair, result, "".join(test.log), outputs=outputs)


def _checked(test: RunningTest, request: SessionRequest, check: Check) -> tuple[Check, Validation]:
    """Validate the outputs, and strengthen a weak check. Return the check that they passed, or raise TaskFailed."""
    check = calibration.calibrated(test, check)
    outcome: Validation | TaskFailed
    try:
        outcome = validate(test, request, check)
    except TaskFailed as failure:
        check, outcome = calibration.reconsider(test, check, failure)
    check, outcome = strengthening.fit_to_small_outputs(test, check, outcome)
    check, outcome = strengthening.follow_choices(test, check, outcome)
    calibration.report(test, check)
    deep = test.settings.deep and not test.pair.concurrency
    if isinstance(outcome, TaskFailed):
        if test.result.nodes:  # a wrong choice, which experiments on the outputs would not show
            raise outcome
        walks = outcome.status is Status.MISMATCH and (deep or strengthening.may_name_a_node(test, check))
        if walks and (wrong_node := check_nodes(test, request, check)):
            outcome = TaskFailed(outcome.status, f"{outcome}. On {wrong_node}")
        raise diagnose(test, request, check, outcome)
    if deep or strengthening.needs_nodes(test, check):
        if wrong_node := check_nodes(test, request, check):
            raise TaskFailed(Status.MISMATCH, wrong_node)
        strengthening.vouch_by_nodes(test, check)
    if test.settings.fail_weak:
        verdict.require_proof(test.result.outputs)
    return check, outcome
