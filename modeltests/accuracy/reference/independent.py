"""Write the independent answers for a case's data sets, and find those on which the CPU provider disagrees."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from modeltests.accuracy.calibration.bounds import EQUAL, STORED_LIMIT
from modeltests.accuracy.comparing.fills import fills_in, without_fills
from modeltests.accuracy.comparing.outputs import check_outputs
from modeltests.accuracy.comparing.values import compare
from modeltests.accuracy.reference.evaluator import Evaluator, NoAnswer
from modeltests.results.records import Covered
from modeltests.results.tolerances import Tolerance
from modeltests.suites.data.data_sets import DataSet, open_data_sets, read_signature
from modeltests.suites.data.values import write_data_set
from modeltests.worker.tasks import Evaluate, FindDisputes, Progress


def evaluate(task: Evaluate, progress: Progress) -> Covered:
    """Compute each data set's outputs, until the budget runs out. A data set that fails gets no folder."""
    progress(f"loading {task.model} for the independent answer")
    signature, evaluator = read_signature(task.model), Evaluator(task.model, task.folder, task.budget_s)
    problem = ""
    for number, data in enumerate(open_data_sets(task.data_sets, signature)):
        if evaluator.budget.ran_out:
            problem = f"{evaluator.budget.why} before {data.name}"
            break
        progress(f"computing the independent answer of {task.model} on {data.name}")
        try:
            outputs = evaluator.run(data.inputs())
        except NoAnswer as error:
            problem = problem or f"{data.name} has no independent answer: {error}"
            continue
        values = [outputs[port.name] for port in signature.outputs]
        write_data_set(task.folder / str(number), "output", signature.outputs, values)
    return replace(evaluator.covered, problem=problem)


def find_disputes(task: FindDisputes, progress: Progress) -> list[Path]:
    """List the data sets whose outputs are not near their independent answer, or not within their tolerance of it."""
    progress("comparing the CPU provider's outputs with the independent answer")
    signature, disputed = read_signature(task.model), []
    for number, data in enumerate(open_data_sets(task.data_sets, signature)):
        if (folder := task.folder / str(number)).exists():
            ours, theirs = DataSet(folder, data.name, signature).outputs(), data.outputs()
            checks = check_outputs(data.name, ours, theirs, task.tolerances, summarise=False)
            if not all(each.passed and _is_near(ours[each.name], theirs[each.name]) for each in checks):
                disputed.append(data.folder)
    return disputed


def _is_near(ours: Any, theirs: Any) -> bool:
    """Say whether two outputs are as near as calibration allows for, however small their values are."""
    values = without_fills(fills_in(ours), ours)
    largest = compare(values, values, EQUAL).largest or 0.0
    return compare(ours, theirs, Tolerance(STORED_LIMIT * min(1.0, largest), STORED_LIMIT)).passed
