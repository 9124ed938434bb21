"""Check each node of a model whose outputs have been judged: with --deep, or if they are wrong or prove little."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modeltests.backends.failures import TaskFailed
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.results.calibration import is_loose
from modeltests.results.records import NodeCheck, WrongNode
from modeltests.runner.steps.state import RunningTest
from modeltests.worker.parent.retries import Retries
from modeltests.worker.tasks import Check, CheckNodes

_LARGE_BYTES = 20_000_000
_OF_A_LARGE_MODEL = 2  # data sets whose nodes are checked: a decoder's first have an empty cache and a filled one


def check_nodes(test: RunningTest, request: SessionRequest, check: Check) -> str:
    """Add the check of each node to the result, and describe the first wrong node, if there is one."""
    outputs_pass = all(each.passed for each in test.result.outputs)
    found = check.reference.wrong_on_cpu
    failed = {each.data_set for each in test.result.outputs if not each.passed}
    if not (found and found.wrong[0].data_set in failed and request.target == TARGETS["cpu"]):
        check = replace(check, reference=replace(check.reference, data_sets=_data_sets(test, check)))
        independently = test.settings.deep or check.reference.is_independent
        task = CheckNodes(request, check, test.pair.arithmetic, test.timeout_s / 2, outputs_pass, independently)
        found = _found_by(test, task)
    test.record(nodes=found)
    if found.problem:
        test.warn([f"not every node was checked: {found.problem}"])
    return first_of(found.wrong) if found.wrong else ""


def _data_sets(test: RunningTest, check: Check) -> tuple[Path, ...]:
    """Choose the data sets to check the nodes on. Without --deep, it is the likeliest to show a wrong one."""
    reference, outputs = check.reference, test.result.outputs
    if test.settings.deep:
        return reference.data_sets[:_OF_A_LARGE_MODEL] if _outputs_will_do(test, check) else reference.data_sets
    names = [each.data_set for each in outputs if not each.passed]
    if reference.wrong_on_cpu:
        names.append(reference.wrong_on_cpu.wrong[0].data_set)
    names += [each.data_set for each in outputs if is_loose(each)]
    return (next((folder for folder in reference.data_sets if folder.name in names[:1]), reference.data_sets[0]),)


def _outputs_will_do(test: RunningTest, check: Check) -> bool:
    """Say whether a model is large, and on every draw gave an independent answer within a narrow bound."""
    case, covered = test.pair.case, check.reference.covered
    if not (covered and covered.is_whole) or test.pair.setup.on_gpu or test.pair.arithmetic.reduced:
        return False
    if any(is_loose(each) or not each.passed for each in test.result.outputs) or not test.result.proven:
        return False
    return sum(path.stat().st_size for path in (case.model, *case.weight_files())) > _LARGE_BYTES


def _found_by(test: RunningTest, task: CheckNodes) -> NodeCheck:
    setup = test.pair.setup
    try:
        if setup.provider.compiles:
            return test.call(task)
        return Retries(test.pool, test.log).make(
            lambda worker: worker.call(task, task.session.scratch, test.timeout_s), setup.target, setup.device
        )
    except TaskFailed as failure:
        return NodeCheck(problem=str(failure))


def first_of(wrong: Sequence[WrongNode]) -> str:
    """Describe the first wrong node, and name the others."""
    first, *others = wrong
    also = f" (also wrong: {', '.join(each.node for each in others)})" if others else ""
    return f"{first.data_set}: node '{first.node}' ({first.operator}) is wrong for its inputs: {first.message}{also}"
