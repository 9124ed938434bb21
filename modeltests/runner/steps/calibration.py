"""Calibrate a test: before it runs where a calibrated bound decides, and elsewhere once its outputs call for that."""

import shutil
from dataclasses import replace

from modeltests.backends.failures import TaskFailed
from modeltests.backends.targets import CPU
from modeltests.results.calibration import VARIES, Role, role_of
from modeltests.results.records import OutputCheck, Status
from modeltests.runner.calibrations import Calibrations, is_needed
from modeltests.runner.steps import verdict
from modeltests.runner.steps.state import RunningTest
from modeltests.runner.steps.validation import validate_again
from modeltests.worker.tasks import Check, Validation

_WITH_A_SAY = (Role.BOUND_ONLY, Role.EITHER, Role.EITHER_WITH_WARNING)
_MOST_FOR_A_RATIO = 1 << 22  # elements; an emulation holds several copies of each
_AS_LARGE = 0.9  # a second run shows the same error if it has this share of the first one's


def calibrated(test: RunningTest, check: Check) -> Check:
    """Return the check with its calibration, if one is needed from the start and can be made."""
    return with_calibration(test, check, test.timeout_s) if is_needed(test.pair, check) else check


def reconsider(test: RunningTest, check: Check, failure: TaskFailed) -> tuple[Check, Validation | TaskFailed]:
    """Hold a mismatch under fixed tolerances against what rounding explains, which may excuse it.

    Return the check that applies from now on, with the validation if it passes, or else with the failure.
    """
    if test.other_floats and check.role is Role.RECORD_ONLY:  # the answers are not those of this model's own precision
        check = replace(check, role=Role.EITHER_WITH_WARNING)
    wrong = [each for each in test.result.outputs if not each.passed]
    roles = [role_of(each.name, check.tolerances, check.role) for each in wrong if _may_be_rounding(each)]
    if failure.status is not Status.MISMATCH or is_needed(test.pair, check) or not set(roles) - {Role.NONE}:
        return check, failure
    excusable = len(roles) == len(wrong) and all(role in _WITH_A_SAY for role in roles)
    limit_s = test.timeout_s if excusable else test.settings.diagnose_budget_s
    if not excusable and (test.expects_mismatch or any(each.total > _MOST_FOR_A_RATIO for each in test.result.outputs)):
        return check, failure
    if not limit_s or not test.judged:
        return check, failure
    check = with_calibration(test, check, limit_s)
    if not check.calibration or check.calibration.problem:
        return check, failure
    try:
        seen = validate_again(test, replace(check, keep=None), limit_s)
    except TaskFailed:
        return check, failure
    again = {(each.data_set, each.name): each for each in seen.outputs}
    came_again = all(_is_as_wrong(each, again.get((each.data_set, each.name))) for each in wrong)
    if not came_again or (not excusable and all(each.passed for each in seen.outputs)):
        return check, failure  # a fault that comes and goes is not excused by a lucky run
    test.record(outputs=seen.outputs)
    try:
        verdict.require_agreement(seen.outputs)
    except TaskFailed as second:
        return check, second
    shutil.rmtree(test.wrong_outputs, ignore_errors=True)
    return check, seen


def report(test: RunningTest, check: Check) -> None:
    """Warn where a fixed tolerance stood in for a calibrated bound, and where only such a bound let an output pass.

    Raises TaskFailed if calibration caught the target's own provider in a race.
    """
    if not check.calibration:
        return
    if check.calibration.problem.endswith(VARIES) and test.pair.setup.target.provider == CPU:
        raise TaskFailed(Status.MISMATCH, VARIES)
    roles = [(each, role_of(each.name, check.tolerances, check.role)) for each in test.result.outputs]
    unbounded = (each for each, role in roles if role in _WITH_A_SAY and not each.rounding and each.total)
    lacking = [each.name for each in unbounded if not (each.trivial and each.passed)]
    if lacking:
        why = check.calibration.problem or f"the emulated runs gave no bound for '{lacking[0]}'"
        test.record(not_calibrated=why)
        test.warn([f"it could not be calibrated, so the fixed tolerance was used: {why}"])
    passed = [each for each, role in roles if role is Role.EITHER_WITH_WARNING and each.passed]
    excused = {each.name: own for each in passed if (own := each.rounding) and own.decided and not own.tightened}
    test.warn([f"'{name}' is outside its fixed tolerance, but passes: {why}" for name, why in excused.items()])


def _may_be_rounding(check: OutputCheck) -> bool:
    return check.max_abs_error is not None and not check.non_finite


def _is_as_wrong(first: OutputCheck, second: OutputCheck | None) -> bool:
    if not (second and _may_be_rounding(first)):
        return bool(second and not second.passed)
    return (second.max_abs_error or 0) >= _AS_LARGE * (first.max_abs_error or 0)


def with_calibration(test: RunningTest, check: Check, limit_s: float) -> Check:
    """Return the check with the pair's calibration, which has a `problem` if it could not be made in time."""
    calibrations = Calibrations(test.pool, test.settings.cache)
    found = calibrations.get(test.pair, check.reference, limit_s, test.log, test.result.content)
    return replace(check, calibration=found)
