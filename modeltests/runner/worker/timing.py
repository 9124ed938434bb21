"""Time one pair on its first data set, and check that the timed configuration gives the right answer."""

import time
from dataclasses import replace

import numpy as np

from modeltests.backends import usage
from modeltests.backends.session import Bound, Mode, load_backend
from modeltests.results.records import Timing
from modeltests.runner.shapes import with_profiles
from modeltests.runner.tasks import Hold, Measure, Measurement, TakeTurn
from modeltests.runner.worker.progress import Progress
from modeltests.runner.worker.sampling import median_of, sample, timed, warm_up
from modeltests.runner.worker.validation import check_data_set
from modeltests.suites.data_sets import open_data_sets, read_signature

_LONG_CALL_S = 0.2
_held: list[Bound] = []


def measure(task: Measure, progress: Progress) -> Measurement:
    seen = _measure(task, progress)[0]
    if task.session.target.builds_engines:  # its engine was there already, so that start was the warm one
        return seen
    progress(f"loading {task.session.model} a second time")
    _, warm_ms = timed(lambda: load_backend(task.session.target).open_session(task.session))
    return replace(seen, timing=replace(seen.timing, warm_session_creation_ms=warm_ms))


def hold(task: Hold, progress: Progress) -> Measurement:
    if task.session.target.builds_engines:
        data_sets = open_data_sets(task.check.reference.data_sets, signature := read_signature(task.session.model))
        task = replace(
            task, session=with_profiles(task.session, signature, ((d.name, d.inputs()) for d in data_sets))[0]
        )
    seen, bound = _measure(task, progress)
    _held[:] = [bound]
    return seen


def take_turn(task: TakeTurn, progress: Progress) -> float:
    """The first call wakes the threads and fills the caches."""
    (bound,) = _held
    _, first_ms = timed(bound.call)
    return first_ms if first_ms > 1000 * _LONG_CALL_S else median_of(bound.call, task.seconds)


def _measure(task: Measure, progress: Progress) -> tuple[Measurement, Bound]:
    request = task.session
    progress(f"loading {request.model} to time it")
    signature = read_signature(request.model)
    data = open_data_sets(task.check.reference.data_sets, signature, cast_floats=task.check.cast_floats)[0]
    inputs, backend = data.inputs(), load_backend(request.target)
    usage.reset_peak_memory()
    session, creation_ms = timed(lambda: backend.open_session(request))

    progress(f"timing {request.model} ({request.mode.value})")
    expected = {} if request.mode is Mode.END_TO_END else data.outputs()
    bound = session.bind(inputs, [expected.get(port.name) for port in signature.outputs])
    _, first_ms = timed(bound.call)
    warm_up_runs = warm_up(bound.call, task.sampling)
    start, load = time.monotonic(), usage.OthersLoad()
    latency = sample(bound.call, task.sampling)
    end = time.monotonic()
    timing = Timing(
        session_creation_ms=creation_ms,
        first_inference_ms=first_ms,
        latency_ms=latency,
        warm_up_runs=warm_up_runs,
        input_shapes={name: list(value.shape) for name, value in inputs.items() if isinstance(value, np.ndarray)},
        mode=request.mode.value,
        peak_host_memory_mib=usage.peak_memory_mib(),
        others_cpu_share=load.share(),
    )
    return Measurement(timing, check_data_set(data, bound.outputs(), task.check), start, end), bound
