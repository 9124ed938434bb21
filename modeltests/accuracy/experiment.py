"""Run a case once more in some other way, and say how its answers compare."""

from collections.abc import Callable
from functools import partial
from typing import Any

from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.comparing.rows import in_expected_order, may_be_class_scores
from modeltests.accuracy.reference.evaluator import NoAnswer, independent_outputs
from modeltests.accuracy.validation import judge, named_outputs
from modeltests.results.tolerances import Tolerance
from modeltests.suites.data.data_sets import DataSet, open_data_sets, read_signature
from modeltests.suites.data.values import write_data_set
from modeltests.worker.opening import inputs_of, open_for
from modeltests.worker.tasks import Check, Experiment, Observation, Progress

_MOST_SETS_TO_CROSS = 20
_MOST_TO_REORDER = 1 << 20  # elements; matching rows holds a dozen copies of each


def experiment(task: Experiment, progress: Progress) -> Observation:
    """Run every data set, and compare its outputs with the reference and with the first experiment."""
    progress(f"running {task.session.model} again")
    signature, tolerances = read_signature(task.session.model), task.check.tolerances
    data_sets = open_data_sets(task.check.reference.data_sets, signature, cast_floats=task.check.cast_floats)
    run: Callable[[dict[str, Any]], list[Any]] = partial(_evaluated, task)
    if not task.evaluator:
        run = open_for(task.session, signature, inputs_of(data_sets)).session.run
    finding, failing = Observation(), {}
    for number, data in enumerate(data_sets):
        inputs, expected, kept = data.inputs(), data.outputs(), task.first_outputs / str(number)
        actual = named_outputs(data, run(inputs), expected)
        agree = partial(_agree, data, task.check)
        passes = agree(expected, actual)
        finding.passes &= passes
        if not task.first:
            finding.like_the_first &= kept.exists() and agree(actual, DataSet(kept, data.name, signature).outputs())
            continue
        write_data_set(kept, "output", signature.outputs, list(actual.values()))
        in_order = all(tolerances.of(name).compare == "elementwise" for name in actual)
        in_order &= not may_be_class_scores(actual)
        in_order &= sum(getattr(value, "size", 0) for value in actual.values()) <= _MOST_TO_REORDER
        finding.passes_as_rows &= passes or (
            in_order and agree(expected, _reordered(data, task.check, expected, actual))
        )
        if not passes:
            finding.repeats &= agree(actual, named_outputs(data, run(inputs), expected))
            others = (other for other in data_sets[:_MOST_SETS_TO_CROSS] if other is not data)
            same = (other.name for other in others if _agree(other, task.check, other.outputs(), actual, strongly=True))
            failing[data.name] = list(same)
    # A model that ignores its input gives a passing set's answers everywhere, which is no fault of the data.
    finding.answers_of = next((name for names in failing.values() for name in names if name in failing), "")
    return finding


def _agree(data: DataSet, against: Check, expected: Values, actual: Values, *, strongly: bool = False) -> bool:
    checks = judge(data, expected, actual, against, summarise=False)
    return all(check.passed for check in checks) and not (strongly and all(check.weak for check in checks))


def _reordered(data: DataSet, against: Check, expected: Values, actual: Values) -> Values:
    """Put the rows in the expected order, as far as they match within the tolerances that judged them."""
    checks = judge(data, expected, actual, against, summarise=False)
    limits = {check.name: Tolerance(check.atol, check.rtol) for check in checks}
    return {**actual, **in_expected_order(expected, actual, limits)}


def _evaluated(task: Experiment, inputs: Values) -> list[Any]:
    outputs = independent_outputs(task.session.model, inputs, task.session.scratch)
    if outputs is None:
        raise NoAnswer("not all of its nodes can be computed independently")
    return list(outputs.values())
