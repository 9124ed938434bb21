"""Time one pair on its first data set, and check that the timed session still gives the right answer."""

import time

import numpy as np

from modeltests.backends.session import load_runtime, open_session
from modeltests.results.records import Timing
from modeltests.runner.tasks import Measure, Measurement
from modeltests.runner.worker.progress import Progress
from modeltests.runner.worker.sampling import sample
from modeltests.runner.worker.validation import check_data_set
from modeltests.suites.data_sets import open_data_sets, read_signature


def measure(task: Measure, progress: Progress) -> Measurement:
    model = task.session.model
    progress(f"loading {model} to time it")
    data = open_data_sets(task.reference.data_sets, read_signature(model))[0]
    inputs = data.inputs()
    load_runtime(task.session.target)
    started = time.perf_counter()
    session = open_session(task.session)
    creation_s = time.perf_counter() - started

    progress(f"timing {model}")
    call = session.bind(inputs)
    started = time.perf_counter()
    call()
    first_s = time.perf_counter() - started
    samples = sample(call, task.sampling)
    shapes = {name: list(value.shape) for name, value in inputs.items() if isinstance(value, np.ndarray)}
    timing = Timing(1000 * creation_s, 1000 * first_s, samples.latency_ms, samples.warm_up_runs, shapes)
    return Measurement(timing, check_data_set(data, session.run(inputs), task.tolerances))
