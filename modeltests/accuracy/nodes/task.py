"""Check each node of a model on each data set, and then what the nodes give together."""

import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp

from modeltests.accuracy.calibration.task import calibrate
from modeltests.accuracy.nodes.checker import NodeChecker
from modeltests.accuracy.validation import judge, named_outputs
from modeltests.backends.targets import CPU
from modeltests.common.text import counted
from modeltests.results.calibration import Role
from modeltests.results.records import NodeCheck, WrongNode
from modeltests.suites.data.data_sets import DataSet, open_data_sets, read_signature
from modeltests.worker.tasks import BUDGET_S, MOST_WRONG_NODES, Calibrate, CheckNodes, Progress


def check_nodes(task: CheckNodes, progress: Progress) -> NodeCheck:
    """Check every node on each data set, until one shows a wrong node or the next would not end in time."""
    model, started = task.session.model, time.monotonic()
    progress(f"loading {model} to check each node")
    data_sets = open_data_sets(
        task.check.reference.data_sets, read_signature(model), cast_floats=task.check.cast_floats
    )
    checker = NodeChecker(task.session, task.arithmetic, min(BUDGET_S, task.budget_s / 2) if task.deep else 0.0)
    graph = checker.graph
    judged: dict[int, bool] = {}
    confirmed: set[int] = set()  # by the evaluator
    most_used: dict[str, float] = {}
    gaps: list[str] = []
    wrong: dict[int, WrongNode] = {}
    for done, data in enumerate(data_sets):
        if done and (time.monotonic() - started) * (done + 1) / done > task.budget_s:
            gaps.append(f"there was time for only {done} of its {len(data_sets)} data sets. Raise --timeout")
            break
        progress(f"checking each node of {model} on {data.name}")
        for finding in checker.findings(data.inputs()):
            index = graph.maker[finding.tensor]
            operator = graph.nodes[index].op_type
            judged[index] = judged.get(index, True) and finding.judged
            if finding.second_opinion and finding.judged:
                confirmed.add(index)
            if finding.message:
                wrong.setdefault(index, checker.wrong_node(data.name, finding))
            elif finding.used:
                most_used[operator] = max(most_used.get(operator, 0.0), round(finding.used, 3))
        may_hide_a_fault = task.deep and task.outputs_pass and not wrong
        if may_hide_a_fault and (output := _changed_output(task, checker, data, progress)):
            finding = checker.hidden_fault(data.inputs(), output)
            wrong[graph.maker[finding.tensor]] = checker.wrong_node(data.name, finding)
        if wrong:
            break
    if left := [graph.label(index) for index in judged if not judged[index]]:
        why = "which is random, or which rounding changes too much"
        gaps.insert(0, f"{counted(len(left), 'node')} could not be judged, such as '{left[0]}', {why}")
    named = list(islice(wrong.values(), MOST_WRONG_NODES))
    return NodeCheck(sum(judged.values()), named, most_used, "; ".join(gaps), len(confirmed), len(left))


def _changed_output(task: CheckNodes, checker: NodeChecker, data: DataSet, progress: Progress) -> str | None:
    """Name an output on which the nodes, each of which was right, contradict the runtime's own reference.

    The runtime rewrites a few things even with optimisation off, but not around a tensor that is exposed.
    """
    reference = task.check.reference
    if reference.source == "stored" or reference.is_independent or not checker.is_repeatable:
        return None
    if checker.has_fp16 and task.session.target.provider == CPU:  # it keeps FP32 between nodes, unless that is exposed
        return None
    expected, check = data.outputs(), replace(task.check, role=Role.EITHER)
    actual = named_outputs(
        data, [checker.outputs.get(name, expected.get(name)) for name in checker.graph.outputs], expected
    )
    failed = [each for each in judge(data, expected, actual, check, summarise=False) if not each.passed]
    if failed and not check.calibration:
        alone, folder = replace(check.reference, data_sets=(data.folder,)), Path(mkdtemp(dir=task.session.scratch))
        made = calibrate(Calibrate(task.session.model, alone, check.tolerances, task.arithmetic, folder), progress)
        check = replace(check, calibration=replace(made, bounds={data.name: made.bounds[data.folder.name]}))
        failed = [each for each in judge(data, expected, actual, check, summarise=False) if not each.passed]
    return failed[0].name if failed else None
