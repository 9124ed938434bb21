"""Make a weak check strong: fit it to small outputs, follow the target's choices, or let the nodes stand in for it."""

import shutil
from collections.abc import Callable
from dataclasses import replace

from modeltests.backends.failures import TaskFailed
from modeltests.common.text import counted
from modeltests.results.calibration import Role, is_loose, is_too_wide, role_of
from modeltests.results.records import NodeCheck, OutputCheck, Status
from modeltests.runner.steps import verdict
from modeltests.runner.steps.calibration import with_calibration
from modeltests.runner.steps.nodes import first_of
from modeltests.runner.steps.state import RunningTest
from modeltests.runner.steps.validation import validate_again
from modeltests.worker.tasks import MOST_WRONG_NODES, Check, FollowChoices, Followed, Validation

Outcome = Validation | TaskFailed
_TEXT = "object"  # the type of strings, in the description of a drawn input
_SLACK_OF_A_FLIP = 0.002  # a bound with more may have been widened by a choice that flipped in an emulation


def fit_to_small_outputs(test: RunningTest, check: Check, outcome: Outcome) -> tuple[Check, Outcome]:
    """Judge again by calibrated bounds, if an output passed a fixed tolerance that is too wide for its values."""
    if isinstance(outcome, TaskFailed) or check.calibration:
        return check, outcome
    too_wide = any(is_too_wide(each, check.tolerances) for each in test.result.outputs)
    if (test.result.proven and not too_wide) or not check.tolerances.may_calibrate("auto", "on"):
        return check, outcome
    check = with_calibration(test, check, test.timeout_s)  # it also tells which outputs follow from a choice
    if not too_wide or not check.calibration or check.calibration.problem:
        return check, outcome
    return check, _judged_again(test, check, outcome)


def follow_choices(test: RunningTest, check: Check, outcome: Outcome) -> tuple[Check, Outcome]:
    """Judge again with the target's own choices, if a flipped one may be why an output failed or proves little."""
    if not _choices_matter(test, check, outcome) or not (followed := _follow(test, check)):
        return check, outcome
    assert check.calibration
    if not followed.check:
        return replace(check, calibration=replace(check.calibration, reproduces_reference=False)), outcome
    passed, before = not isinstance(outcome, TaskFailed), test.result.outputs
    if wrong := followed.wrong[:MOST_WRONG_NODES]:
        if not passed:
            return check, outcome
        test.record(nodes=NodeCheck(wrong=wrong))
        return check, TaskFailed(Status.MISMATCH, first_of(wrong))
    has_the_last_word = passed and not test.pair.setup.provider.compiles  # another engine may choose otherwise
    again = _judged_again(test, followed.check if has_the_last_word else replace(followed.check, keep=None), outcome)
    if isinstance(again, TaskFailed):
        if has_the_last_word:
            return followed.check, again
        test.record(outputs=before)
        return check, outcome
    shutil.rmtree(test.wrong_outputs, ignore_errors=True)
    test.loose_choices = followed.loose
    if followed.proven:
        chosen, note = check.calibration.chosen, "the values that it was chosen from were checked in its place"
        _vouch_for(test, lambda each: each.name in chosen and each.trivial, note)
    return followed.check, again


def needs_nodes(test: RunningTest, check: Check) -> bool:
    """Say whether the outputs prove so little that each node must be checked."""
    outputs = [each for each in test.result.outputs if _is_ours_to_fit(each, check)]
    if test.pair.setup.provider.compiles:  # every stretch of nodes would need an engine
        return any(each.weak and not each.trivial for each in outputs)
    return test.loose_choices or any(map(is_loose, outputs)) or _is_trivial_but_independent(test, check)


def may_name_a_node(test: RunningTest, check: Check) -> bool:
    """Say whether to look for the wrong node behind a mismatch, even without --deep."""
    if test.expects_mismatch or test.pair.setup.provider.compiles or check.reference.source != "independent":
        return False
    return bool(test.settings.diagnose_budget_s or check.reference.wrong_on_cpu)


def vouch_by_nodes(test: RunningTest, check: Check) -> None:
    """Count the loose and the trivial checks as strong, if every node was found right."""
    nodes = test.result.nodes
    if nodes and nodes.checked and not nodes.unjudged and not _stored_outputs_in_doubt(test, check):
        verb = "was" if nodes.checked == 1 else "were"
        note = f"its bound is wide, so its {counted(nodes.checked, 'node')} {verb} checked too"
        _vouch_for(test, lambda each: is_loose(each) and _is_ours_to_fit(each, check), note)
    covered = check.reference.covered
    all_independent = (
        covered and covered.is_whole and nodes and nodes.second_opinions == nodes.checked and not nodes.problem
    )
    if all_independent and _is_trivial_but_independent(test, check):
        _vouch_for(test, lambda each: each.weak, "its answer is trivial, so its nodes were checked too")


def _is_trivial_but_independent(test: RunningTest, check: Check) -> bool:
    """Say whether every output is trivial, and its nodes can show that this is right.

    They cannot for NaN, or for drawn text, of which a model that knows none of the words uses nothing.
    """
    outputs, drawn = test.result.outputs, check.reference.drawn
    if check.reference.source != "independent" or not all(each.trivial for each in outputs):
        return False
    inputs = [text for each in drawn.data_sets.values() for text in each.values()] if drawn else []
    return not any(each.expected_non_finite for each in outputs) and not any(_TEXT in each for each in inputs)


def why_unchecked(test: RunningTest, check: Check) -> str:
    """Say why a test that nothing failed is no pass, and what to do about it. Return "" if it is one."""
    result = test.result
    if test.settings.deep and result.nodes and result.nodes.problem and not result.nodes.checked:
        return f"--deep checked no node: {result.nodes.problem}"
    if (covered := check.reference.covered) and covered.unexplained:
        why = "the CPU provider contradicts the independent answer, and too few nodes were checked to tell why"
        return f"{why}. Store its right outputs, or try smaller inputs with --dim."
    if not result.proven and all(each.trivial for each in result.outputs):
        if result.drawn:
            why = "its outputs are the same for every draw of inputs, or are empty, zero or NaN, so no check could fail"
            return f"{why}. Give it test data, or real values with `inputs` in a model list."
        return "its outputs are empty, zero or NaN, and none are stored. Store the right ones, or give it other inputs."
    in_doubt = _stored_outputs_in_doubt(test, check)
    strong = {each.name for each in result.outputs if not each.weak and not (in_doubt and is_loose(each))}
    for each in result.outputs:
        if each.name not in strong and not each.trivial and not check.tolerances.is_pinned(each.name):
            return f"a wrong '{each.name}' would pass too, and {_why_no_stronger(test, check, each)}"
    return ""


def _why_no_stronger(test: RunningTest, check: Check, weak: OutputCheck) -> str:
    if not _is_ours_to_fit(weak, check):
        return "calibration is off. Turn it on, or set a tighter atol in a rule."
    if check.calibration and check.calibration.problem:
        return f"it cannot be calibrated: {check.calibration.problem.rstrip('.')}. Set a tighter atol in a rule."
    if _stored_outputs_in_doubt(test, check):
        return "the CPU provider does not give its stored outputs. Try -e cpu, or store them anew."
    problem = test.result.nodes.problem if test.result.nodes else ""
    return f"its nodes could not be checked: {problem.rstrip('.') or 'it has none'}. Set a tolerance in a rule."


def _is_ours_to_fit(output: OutputCheck, check: Check) -> bool:
    """Say whether no rule has fixed an output's tolerance, or turned its calibration off."""
    return role_of(output.name, check.tolerances, Role.BOUND_ONLY) is Role.BOUND_ONLY


def _stored_outputs_in_doubt(test: RunningTest, check: Check) -> bool:
    """Say whether only a wide bound has compared the stored outputs with the model's. Nodes cannot make up for that."""
    calibration = check.calibration
    if check.reference.source != "stored":
        return False
    if not calibration or calibration.problem:
        return True
    return test.pair.arithmetic.reduced and not calibration.reproduces_reference


def _choices_matter(test: RunningTest, check: Check, outcome: Outcome) -> bool:
    if not check.calibration or not test.judged or check.reference.wrong_on_cpu:  # it would follow them wrongly
        return False
    outputs = test.result.outputs
    chosen = [each for each in outputs if each.name in check.calibration.chosen and _is_ours_to_fit(each, check)]
    if isinstance(outcome, TaskFailed):
        excusable = [
            each for each in chosen if role_of(each.name, check.tolerances, check.role) is not Role.RECORD_ONLY
        ]
        return outcome.status is Status.MISMATCH and all(each.passed or each in excusable for each in outputs)
    unbounded = check.role is Role.BOUND_ONLY and any(not each.rounding for each in chosen)
    wide = any(each.rounding and each.rounding.decided and each.rounding.slack > _SLACK_OF_A_FLIP for each in chosen)
    return bool(chosen) and (unbounded or wide or any(map(is_loose, chosen)) or not test.result.proven)


def _follow(test: RunningTest, check: Check) -> Followed | None:
    pair, session = test.pair, test.judged
    assert session
    (folder := session.scratch / "following").mkdir()
    task = FollowChoices(session, (pair.fp16_case or pair.case).model, pair.conversion, check, pair.arithmetic, folder)
    try:
        with test.claim():
            return test.pool.call(task, folder, test.timeout_s, test.log, session.target)
    except TaskFailed as failure:
        test.warn([f"its choices could not be followed: {failure}"])
        return None


def _judged_again(test: RunningTest, check: Check, first: Outcome) -> Outcome:
    """Validate again and record the outputs. If they pass, return the first run that passed, for its start times."""
    try:
        seen = validate_again(test, check, test.timeout_s)
        test.record(outputs=seen.outputs)
        verdict.require_agreement(seen.outputs)
    except TaskFailed as failure:
        return failure
    return seen if isinstance(first, TaskFailed) else first


def _vouch_for(test: RunningTest, is_covered: Callable[[OutputCheck], bool], note: str) -> None:
    outputs = [replace(each, weak=False, note=note) if is_covered(each) else each for each in test.result.outputs]
    test.record(outputs=outputs)
