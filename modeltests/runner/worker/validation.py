"""Run every data set of a case on one target, and check every output."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from modeltests.accuracy.compare import check_output
from modeltests.backends.session import load_runtime, open_session
from modeltests.results.records import OutputCheck
from modeltests.results.tolerances import Tolerances
from modeltests.runner.tasks import Validate, Validation
from modeltests.runner.worker.progress import Progress
from modeltests.suites.data_sets import DataSet, open_data_sets, read_signature


def validate(task: Validate, progress: Progress) -> Validation:
    model = task.session.model
    progress(f"loading {model}")
    data_sets = open_data_sets(task.reference.data_sets, read_signature(model))
    load_runtime(task.session.target)
    session = open_session(task.session, trace=True)
    checks = []
    for data in data_sets:
        progress(f"running {model} on {data.name}")
        outputs = session.run(data.inputs())
        others = [other for other in data_sets if task.reference.seeded and other is not data]
        checks += check_data_set(data, outputs, task.tolerances, others)
    return Validation(checks, session.placement(), [text for data in data_sets for text in data.warnings])


def check_data_set(
    data: DataSet, outputs: list[Any], tolerances: Tolerances, others: Sequence[DataSet] = ()
) -> list[OutputCheck]:
    """One check for each output that is stored or was produced. `others` hold answers that must not pass."""
    expected = data.outputs()
    actual = dict(zip((port.name for port in data.signature.outputs), outputs, strict=False))
    decoys = [other.outputs() for other in others]
    checks = []
    for name in {**actual, **expected}:
        wrong = [decoy[name] for decoy in decoys]
        check = check_output(data.name, name, expected.get(name), actual.get(name), tolerances.of(name), wrong)
        if name not in expected or name not in actual:
            lacking = "the model gave no such output" if name in expected else "the data set has no file for it"
            counts = f"output count mismatch, expected {len(expected)}, got {len(outputs)}"
            check = replace(check, message=f"{counts}: {lacking}", max_abs_error=None, tolerance_used=None)
        checks.append(check)
    return checks
