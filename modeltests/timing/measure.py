"""Time one pair on its first data set, and check that the timed configuration gives the right answer."""

import gc
import hashlib
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from modeltests.accuracy.validation import check_data_set
from modeltests.backends import usage
from modeltests.backends.registry import load_backend, provider_of
from modeltests.backends.session import Mode, NodeTimes, Session
from modeltests.common.codec import digest
from modeltests.common.text import counted
from modeltests.results.records import Latency, Sampling, Timing, UnderLoad
from modeltests.suites import model_file
from modeltests.suites.data.data_sets import DataSet, open_data_sets, read_signature
from modeltests.timing.load import Load, empty_calls_per_second
from modeltests.timing.phases import Phase
from modeltests.timing.sampling import sample, summarise, time_calls, warm_up
from modeltests.timing.tasks import Hold, Measure, Measurement, ReadProfile, SummariseTurns, TakeTurn
from modeltests.worker.opening import inputs_of, open_for, timed
from modeltests.worker.tasks import Progress

_LONG_CALL_S = 0.2
_CHECKED_SHARE, _TIMED_SHARE = 0.2, 0.5  # of the budget, under load. Answers are checked before and after
_PYTHON_LIMITS = 0.5  # from this share of an empty model's calls a second


@dataclass(frozen=True)
class _Open:
    model: Path
    session: Session
    call: Callable[[], object]
    steps: int  # in one call
    load: Load | None = None
    samples: list[float] = field(default_factory=list)  # of its turns, in seconds


_held: list[_Open] = []


def measure(task: Measure, progress: Progress) -> Measurement:
    """Time a session, and then the opening of a second one."""
    seen, opened = _measure(task, progress)
    if opened.load:
        opened.load.threads.shutdown()
        return seen
    del opened
    if provider_of(task.session.target).compiles:  # its engine was there already, so that start was the warm one
        return seen
    progress(f"loading {task.session.model} a second time")
    _, warm_ms = timed(lambda: load_backend(task.session.target).open_session(task.session))
    return replace(seen, timing=replace(seen.timing, warm_session_creation_ms=warm_ms))


def hold(task: Hold, progress: Progress) -> Measurement:
    """Measure briefly, and keep the session for turns."""
    seen, opened = _measure(task, progress)
    _held[:] = [opened]
    return seen


def take_turn(task: TakeTurn, progress: Progress) -> float:
    """Sample for a moment. The first call wakes the threads and fills the caches, so it counts only if it is long."""
    (held,) = _held
    progress(f"timing {held.model}")
    if held.load:
        calls = held.load.threads.time(each := held.load.calls, task.seconds, runs=2)
        held.samples.extend(calls.seconds)
        return 1000 * len(each) / calls.per_second  # the mean, since the median hides a thread that starves
    first = time_calls(held.call).seconds
    samples = first if first[0] > _LONG_CALL_S else time_calls(held.call, task.seconds).seconds
    held.samples.extend(samples)
    return 1000 * float(np.median(samples)) / held.steps


def summarise_turns(task: SummariseTurns, progress: Progress) -> Latency:
    """Summarise the samples of all the turns."""
    return summarise(_held[0].samples, _held[0].steps)


def read_profile(task: ReadProfile, progress: Progress) -> NodeTimes:
    """End the profile of the session that is held, and return each node's time."""
    (held,) = _held
    progress(f"reading the profile of {held.model}")
    nodes = model_file.load(held.model, weights=False).graph.node
    return NodeTimes(*held.session.node_times(), dict(Counter(node.op_type for node in nodes)))


def _measure(task: Measure, progress: Progress) -> tuple[Measurement, _Open]:
    request = task.session
    progress(f"loading {request.model} to time it")
    signature = read_signature(request.model)
    data_sets = open_data_sets(task.check.reference.data_sets, signature, cast_floats=task.check.cast_floats)
    data = data_sets[task.check.timed]
    inputs = data.inputs()
    load_backend(request.target, request.plugin)  # before the peak is reset
    usage.reset_peak_memory()
    session, request, _, creation_ms = open_for(request, signature, inputs_of(data_sets))

    progress(f"timing {request.model} ({request.mode.value})")
    expected = {} if request.mode is Mode.END_TO_END else data.outputs()
    bound = session.bind(inputs, [expected.get(port.name) for port in signature.outputs])
    phase = Phase(task, session, inputs) if task.phase else None
    call = phase.call if phase else bound.call
    _, first_ms = timed(phase.start if phase else call)
    load = None
    if task.threads:
        load = Load(session, data_sets, task.check, task.threads)
        progress(f"calling {request.model} from {counted(task.threads, 'thread')}")
        load.check_for(task.sampling.budget_s * _CHECKED_SHARE)
    warm_up_runs = load.checked if load else warm_up(call, task.sampling)
    start, others = time.monotonic(), usage.OthersLoad()
    if load:
        latency, per_second = _sample_threads(load, task.sampling)
    else:
        latency = sample(call, task.sampling, steps=task.steps)
        per_second = 1000 * phase.tokens_at_once / latency.median if phase else None
    end = time.monotonic()
    timing = Timing(
        session_creation_ms=creation_ms,
        first_inference_ms=first_ms,
        latency_ms=latency,
        warm_up_runs=warm_up_runs,
        input_shapes={name: list(value.shape) for name, value in inputs.items() if isinstance(value, np.ndarray)},
        mode=request.mode.value,
        peak_host_memory_mib=usage.peak_memory_mib(),
        others_cpu_share=others.share(),
        throughput_per_s=per_second,
    )
    checks = check_data_set(data, bound.outputs(), task.check)
    seen = Measurement(timing, checks, start, end, digest(_described(inputs)))
    if phase:
        return _with_phase(seen, phase, data), _Open(request.model, phase.session, call, task.steps)
    return _with_load(seen, load, task) if load else seen, _Open(request.model, session, call, task.steps, load)


def _with_phase(seen: Measurement, phase: Phase, data: DataSet) -> Measurement:
    """Check the logits that the timed calls gave, and put the prompt in place of the data set's inputs."""
    return replace(
        seen,
        timing=replace(seen.timing, input_shapes=phase.input_shapes),
        outputs=seen.outputs + phase.checks(data),
        inputs_hash=digest([seen.inputs_hash, _described(phase.prompt)]),
    )


def _sample_threads(load: Load, plan: Sampling) -> tuple[Latency, float | None]:
    """Time the threads, and give the latency and the calls a second. A fixed number of runs is each thread's."""
    gc.collect()
    gc.freeze()
    calls = load.threads.time(load.calls, 0 if plan.runs else plan.budget_s * _TIMED_SHARE, plan.runs or 1)
    return summarise(calls.seconds), calls.per_second


def _with_load(seen: Measurement, load: Load, task: Measure) -> Measurement:
    """Check the threads' answers once more, and add what they showed."""
    load.check_for(task.sampling.budget_s * _CHECKED_SHARE)
    if load.cause:
        return replace(seen, outputs=load.wrong, load=UnderLoad(load.checked), causes=[load.cause])
    warnings = []
    if not load.tells_apart:
        warnings.append("all its inputs give one answer, so a mix-up between threads cannot be seen")
    share = None
    if seen.timing.latency_ms.samples > load.count:
        share = (seen.timing.throughput_per_s or 0) / empty_calls_per_second(task.session, load.threads, load.count)
        if share >= _PYTHON_LIMITS:
            warnings.append(f"Python, not the model, limits its throughput, which is {share:.0%} of an empty model's")
    return replace(seen, load=UnderLoad(load.checked, share), warnings=warnings)


def _described(value: Any) -> Any:
    """Put an input of any type into a form that can be hashed, and that does not depend on how it was stored."""
    if isinstance(value, dict):
        return {str(key): _described(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_described, value))
    array = np.asarray(value)
    content = repr(array.tolist()).encode() if array.dtype.kind == "O" else array.tobytes()
    return [array.dtype.name, array.shape, hashlib.sha256(content).hexdigest()]
