"""Run every data set of a case on one target, and check every output."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from modeltests.accuracy.calibration.judging import Bounds, check_calibrated
from modeltests.accuracy.choices.detectors import for_detections
from modeltests.accuracy.comparing.outputs import Values, check_outputs, shaped_like
from modeltests.backends.session import Session
from modeltests.backends.targets import CPU
from modeltests.results.evidence import output_file
from modeltests.results.records import OutputCheck
from modeltests.suites import model_file
from modeltests.suites.data.data_sets import DataSet, as_float_type, open_data_sets, read_signature
from modeltests.suites.data.values import write_value
from modeltests.worker.graphs import may_be_random
from modeltests.worker.opening import inputs_of, open_for, timed
from modeltests.worker.tasks import Check, Keep, Progress, Start, Validate, Validation

_MOST_REPEATS, _REPEATS_S = 10, 0.5


def validate(task: Validate, progress: Progress) -> Validation:
    """Open a session, run every data set, and report the checks and where the nodes ran."""
    request, reference, model = task.session, task.check.reference, task.session.model
    progress(f"loading {model}")
    signature = read_signature(model)
    data_sets = open_data_sets(reference.data_sets, signature, cast_floats=task.check.cast_floats)
    session, request, warnings, creation_ms = open_for(request, signature, inputs_of(data_sets), trace=True)
    checks, run_times_ms = [], []
    drawn = {data.name: data for data in data_sets if reference.drawn and data.name in reference.drawn.data_sets}
    for data in data_sets:
        progress(f"running {model} on {data.name}")
        outputs, run_ms = timed(partial(session.run, data.inputs()))
        others = [other for other in drawn.values() if data.name in drawn and other is not data][:2]
        checks += check_data_set(data, outputs, task.check, others)
        run_times_ms.append(run_ms)
    if request.target.provider != CPU:
        session.run(data_sets[-1].inputs())  # the shares of time come from the last run, which must be a warm one
    warnings += dict.fromkeys(text for data in data_sets for text in data.warnings)
    start, other_floats = Start(creation_ms, run_times_ms[0]), any(data.cast_floats for data in data_sets)
    placement = session.placement()
    if task.check.repeats and all(check.passed for check in checks):
        progress(f"running {model} again and again")
        varied = _first_to_vary(session, data_sets, task.check)
        if varied and not may_be_random(model_file.load(model, weights=False).graph.node):
            checks = [varied.get((check.data_set, check.name), check) for check in checks]
    return Validation(checks, placement, warnings, request, start, other_floats)


def _first_to_vary(session: Session, data_sets: list[DataSet], against: Check) -> dict[tuple[str, str], OutputCheck]:
    """Run data sets that have passed again, for a short while. Give the checks that fail, by data set and output."""
    deadline = time.monotonic() + _REPEATS_S
    for data in data_sets * _MOST_REPEATS:
        if wrong := [each for each in check_data_set(data, session.run(data.inputs()), against) if not each.passed]:
            how = "it was right before, on the same inputs, and then"
            return {(each.data_set, each.name): replace(each, message=f"{how} {each.message}") for each in wrong}
        if time.monotonic() > deadline:
            break
    return {}


def check_data_set(
    data: DataSet, outputs: list[Any], against: Check, others: Sequence[DataSet] = ()
) -> list[OutputCheck]:
    """Check each output that is stored or was produced. `others` hold answers that must not pass."""
    expected = data.outputs()
    decoys = [shaped_like(expected, other.outputs()) for other in others]
    checks = judge(data, expected, named_outputs(data, outputs, expected), against, decoys)
    if against.keep:
        _keep(data, outputs, {check.name for check in checks if not check.passed}, against.keep)
    return checks


def judge(
    data: DataSet,
    expected: Values,
    actual: Values,
    against: Check,
    decoys: Sequence[Values] = (),
    *,
    summarise: bool = True,
) -> list[OutputCheck]:
    """Compare two sets of outputs by the tolerances, and by the data set's calibrated bounds if there are any."""
    calibration, tolerances = against.calibration, for_detections(against.tolerances, against.model, expected)
    if not calibration or data.name not in calibration.bounds:
        return check_outputs(data.name, expected, actual, tolerances, decoys, summarise=summarise)
    names = [port.name for port in data.signature.outputs]
    if set(names) == set(calibration.outputs):  # or else a converter has renamed them, and their order counts
        names = calibration.outputs
    bounds = Bounds(calibration.precision, dict(zip(names, calibration.bounds[data.name], strict=False)), against.role)
    return check_calibrated(data.name, expected, actual, tolerances, bounds, decoys, summarise=summarise)


def named_outputs(data: DataSet, outputs: list[Any], expected: dict[str, Any]) -> dict[str, Any]:
    """Put a session's outputs under their names, cast to the stored float type if the data set allows that."""
    actual = dict(zip((port.name for port in data.signature.outputs), outputs, strict=False))
    for name, stored in expected.items():
        if data.cast_floats and name in actual and isinstance(stored, np.ndarray):
            actual[name] = as_float_type(actual[name], stored.dtype)
    return actual


def _keep(data: DataSet, outputs: list[Any], wrong: set[str], keep: Keep) -> None:
    for index, (port, value) in enumerate(zip(data.signature.outputs, outputs, strict=False)):
        if port.name in wrong:
            keep.folder.mkdir(exist_ok=True)
            used = sum(path.stat().st_size for path in keep.folder.iterdir())
            if used + getattr(value, "nbytes", 0) < keep.most_bytes:
                with suppress(ValueError, TypeError, AttributeError):  # it is not of the type that the graph declares
                    write_value(keep.folder / output_file(data.name, index), port, value)
