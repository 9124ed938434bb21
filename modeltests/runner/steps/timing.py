"""Time a model that has passed, with its device to itself, or call it from several threads at once."""

from dataclasses import replace
from typing import TypeVar

from modeltests.backends import host
from modeltests.backends.failures import TaskFailed
from modeltests.results import noise
from modeltests.results.records import Cause, Status, Timing
from modeltests.runner.fingerprints import workload
from modeltests.runner.plan import Pair
from modeltests.runner.steps import verdict
from modeltests.runner.steps.state import RunningTest
from modeltests.timing.tasks import Measure
from modeltests.worker.parent.pool import Need
from modeltests.worker.tasks import Check, Validation

Timed = TypeVar("Timed", bound=Measure)

_BROKE = Cause("concurrency", "it passes when it is called once at a time")


def put_under_load(test: RunningTest, validation: Validation, check: Check) -> None:
    """Add the outcome to the result, with a timing if the run has them. Raises TaskFailed, with the cause."""
    try:
        time_model(test, validation, check)
    except TaskFailed as failure:
        if failure.status in (Status.ERROR, Status.CRASH) and not failure.harmless:
            test.record(causes=[_BROKE])
        cause = test.result.cause and f". Cause: {test.result.cause}"
        raise TaskFailed(failure.status, f"{str(failure).rstrip('.')}{cause}", failure.kind) from None
    if not test.settings.timed:
        test.record(timing=None)


def time_model(test: RunningTest, validation: Validation, check: Check) -> None:
    """Add a timing to the result. Raises TaskFailed, also if the timed session gives a wrong answer."""
    pair, pool, setup, provider = test.pair, test.pool, test.pair.setup, test.pair.setup.provider
    request = replace(validation.session, mode=pair.mode)
    sampling = test.settings.sampling if test.settings.timed else replace(test.settings.sampling, runs=1)
    task = in_phase(Measure(request, check, sampling, pair.concurrency), pair)
    built = provider.built(request)
    with (pool.lock.alone if test.settings.timed else pool.lock.shared)(setup.device):  # a load is checked untimed too
        if setup.on_gpu:
            pool.retire_idle_gpu_workers()
        with provider.watch(setup.gpu) as device_state:
            seen = pool.call(task, request.scratch, test.timeout_s, test.log, setup.target, Need.COLD)
        work = workload(pair, seen.inputs_hash)  # here, where reading the files disturbs no other timing
    how, when = ("under load", "under load") if seen.load else ("timed", f"after timing ({request.mode.value})")
    wrong = [replace(each, data_set=f"{each.data_set} ({how})") for each in seen.outputs if not each.passed]
    test.record(outputs=test.result.outputs + wrong, load=seen.load, causes=seen.causes)
    test.warn(seen.warnings)
    verdict.require_agreement(seen.outputs, f"{when}, ")
    timing = replace(seen.timing, gpu=device_state(seen.sampled_from, seen.sampled_until))
    if provider.compiles:  # validation built it, so that start was the cold one and this the warm
        timing = replace(timing, warm_session_creation_ms=timing.session_creation_ms, **vars(validation.start))
    rebuilt = built is None or provider.built(request) != built
    rows = 1 if pair.phase else pair.batch or 1  # a phase has counted the tokens of all its rows
    timing = replace(
        timing,
        throughput_per_s=rows * (timing.throughput_per_s or 1000 / timing.latency_ms.median),
        unstable=disturbances(timing, on_gpu=setup.on_gpu, rebuilt=rebuilt),
        workload=work,
        virtual_cpu=host.is_virtual() and not setup.on_gpu,
    )
    test.record(timing=timing)


def in_phase(task: Timed, pair: Pair) -> Timed:
    """Make a task time the pair's phase, if it has one. The cache must fit the device, and for its check the host."""
    if not pair.phase:
        return task
    free, gpu = host.free_memory(), pair.setup.gpu
    if gpu and gpu.memory_bytes:
        free = min(free, gpu.memory_bytes)
    return replace(task, phase=pair.phase, prompt=pair.prompt_length, state=pair.case.state, free_bytes=free)


def disturbances(timing: Timing, *, on_gpu: bool, rebuilt: bool = False) -> list[str]:
    """List what disturbed a timing, in words."""
    found = [each.text for each in noise.disturbances(timing, on_gpu=on_gpu)]
    if rebuilt:
        found.append("the engine was built again for the timing")
    return found
