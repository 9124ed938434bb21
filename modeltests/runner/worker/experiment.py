"""Run a case once more in some other way, and say how its answers compare."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import onnx

from modeltests.accuracy.outputs import check_outputs
from modeltests.accuracy.rows import may_be_class_scores
from modeltests.backends.registry import load_backend
from modeltests.results.tolerances import Override, Tolerances
from modeltests.runner.tasks import Experiment, Observation
from modeltests.runner.worker.progress import Progress
from modeltests.runner.worker.validation import named_outputs
from modeltests.suites.data.data_sets import DataSet, open_data_sets, read_signature
from modeltests.suites.data.values import write_data_set

_MOST_SETS_TO_CROSS = 20


def experiment(task: Experiment, progress: Progress) -> Observation:
    """Run every data set, and compare its outputs with the reference and with the first experiment."""
    progress(f"running {task.session.model} again")
    signature, tolerances = read_signature(task.session.model), task.check.tolerances
    data_sets = open_data_sets(task.check.reference.data_sets, signature, cast_floats=task.check.cast_floats)
    run = _evaluator(task) if task.evaluator else load_backend(task.session.target).open_session(task.session).run
    as_rows = replace(tolerances, overrides=(*tolerances.overrides, Override({"compare": "rows"})))
    finding, failing = Observation(), {}
    for number, data in enumerate(data_sets):
        inputs, expected, kept = data.inputs(), data.outputs(), task.first_outputs / str(number)
        actual = named_outputs(data, run(inputs), expected)
        passes = _agree(expected, actual, tolerances)
        finding.passes &= passes
        if not task.first:
            finding.like_the_first &= _agree(actual, DataSet(kept, data.name, signature).outputs(), tolerances)
            continue
        write_data_set(kept, "output", signature.outputs, list(actual.values()))
        in_order = all(tolerances.of(name).compare == "elementwise" for name in actual)
        in_order &= not may_be_class_scores(actual)
        finding.passes_as_rows &= passes or (in_order and _agree(expected, actual, as_rows))
        if not passes:
            finding.repeats &= _agree(actual, named_outputs(data, run(inputs), expected), tolerances)
            others = (other for other in data_sets[:_MOST_SETS_TO_CROSS] if other is not data)
            same = (other.name for other in others if _agree(other.outputs(), actual, tolerances, strongly=True))
            failing[data.name] = list(same)
    # A model that ignores its input gives a passing set's answers everywhere, which is no fault of the data.
    finding.answers_of = next((name for names in failing.values() for name in names if name in failing), "")
    return finding


def _agree(expected: dict[str, Any], actual: dict[str, Any], tolerances: Tolerances, *, strongly: bool = False) -> bool:
    checks = check_outputs("", expected, actual, tolerances, portraits=False)
    return all(check.passed for check in checks) and not (strongly and all(check.weak for check in checks))


def _evaluator(task: Experiment) -> Callable[[dict[str, Any]], list[Any]]:
    from onnx.reference import ReferenceEvaluator  # slow to import

    evaluator = ReferenceEvaluator(onnx.load(str(task.session.model)))
    return lambda inputs: list(evaluator.run(None, inputs))
