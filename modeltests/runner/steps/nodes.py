"""Check each node of a model whose outputs have been judged: with --deep, or because they prove too little."""

from collections.abc import Sequence
from dataclasses import replace

from modeltests.backends.failures import TaskFailed
from modeltests.backends.session import SessionRequest
from modeltests.results.calibration import is_loose
from modeltests.results.records import NodeCheck, WrongNode
from modeltests.runner.steps.state import RunningTest
from modeltests.worker.parent.retries import Retries
from modeltests.worker.tasks import Check, CheckNodes


def check_nodes(test: RunningTest, request: SessionRequest, check: Check) -> str:
    """Add the check of each node to the result, and describe the first wrong node, if there is one."""
    outputs_pass = all(each.passed for each in test.result.outputs)
    if not test.settings.deep:  # one data set that holds an answer shows a wrong node
        loose = {each.data_set for each in test.result.outputs if is_loose(each)}
        folders = sorted(check.reference.data_sets, key=lambda folder: folder.name not in loose)
        check = replace(check, reference=replace(check.reference, data_sets=tuple(folders[:1])))
    task = CheckNodes(request, check, test.pair.arithmetic, test.timeout_s / 2, outputs_pass, test.settings.deep)
    setup = test.pair.setup
    try:
        if setup.provider.compiles:
            found = test.call(task)
        else:
            found = Retries(test.pool, test.log).make(
                lambda worker: worker.call(task, request.scratch, test.timeout_s), setup.target, setup.device
            )
    except TaskFailed as failure:
        found = NodeCheck(problem=str(failure))
    test.record(nodes=found)
    if found.problem:
        test.warn([f"not every node was checked: {found.problem}"])
    return first_of(found.wrong) if found.wrong else ""


def first_of(wrong: Sequence[WrongNode]) -> str:
    """Describe the first wrong node, and name the others."""
    first, *others = wrong
    also = f" (also wrong: {', '.join(each.node for each in others)})" if others else ""
    return f"{first.data_set}: node '{first.node}' ({first.operator}) is wrong for its inputs: {first.message}{also}"
