"""Run one pair on two builds in short turns, so that whatever disturbs one disturbs the other."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from modeltests.backends import host
from modeltests.backends.failures import TaskFailed
from modeltests.backends.session import Mode, NodeTimes
from modeltests.common.scratch import temporary_folder
from modeltests.common.threads import in_parallel
from modeltests.options.settings import Settings
from modeltests.results.records import Sampling, Timing
from modeltests.runner.calibrations import Calibrations
from modeltests.runner.fingerprints import workload
from modeltests.runner.plan import Pair
from modeltests.runner.steps import verdict
from modeltests.runner.steps.sessions import check_for, session_for
from modeltests.timing.tasks import Hold, ReadProfile, SummariseTurns, TakeTurn
from modeltests.worker.parent.pool import Need, Pool
from modeltests.worker.parent.process import Worker
from modeltests.worker.tasks import Reference, Reply, Task

_TURN_S = 0.02
_LEAST_TURNS, _MOST_PROFILED_TURNS = 6, 30  # for each side
_SHARE_OF_BUDGET = 0.2  # for one round
_IN_TURNS = "it was taken in short turns, and holds only beside the other build"


@dataclass(frozen=True)
class Contender:
    """One side: a build's workers, and the pair as it runs there."""

    pool: Pool
    pair: Pair


@dataclass(frozen=True)
class Round:
    """One measurement of both builds, each in a fresh process."""

    ratio: float  # the second contender's latency over the first's
    timings: list[Timing]  # of each one's start and turns


class BaseFailed(TaskFailed):
    """The first contender's failure, which says nothing against the second."""


@contextmanager
def _on(side: int) -> Iterator[None]:
    try:
        yield
    except TaskFailed as failure:
        raise failure if side else BaseFailed(failure.status, str(failure)) from None


@dataclass(frozen=True)
class Held:
    """Two fresh workers, each of which holds a session."""

    order: list[int]
    timeout_s: float
    workers: list[tuple[Worker, Path]] = field(default_factory=list)  # with the folder of each
    timings: dict[int, Timing] = field(default_factory=dict)

    def call(self, side: int, task: Task[Reply]) -> Reply:
        """Have one side's worker do a task."""
        worker, folder = self.workers[side]
        with _on(side):
            return worker.call(task, folder, self.timeout_s)

    def turns_in(self, seconds: float) -> int:
        """Count the turns that each side can take in this time."""
        slowest_s = max(_TURN_S, *(timing.latency_ms.median / 1000 for timing in self.timings.values()))
        return max(_LEAST_TURNS, int(seconds / slowest_s / 2))

    def take_turns(self, count: int, seconds: float) -> list[float]:
        """Return the ratio of each pair of turns. Which side goes first alternates."""
        orders = (self.order[::-1] if number % 2 else self.order for number in range(count))
        times = ({side: self.call(side, TakeTurn(seconds)) for side in order} for order in orders)
        return [each[1] / each[0] for each in times]


def play_round(contenders: Sequence[Contender], reference: Reference, settings: Settings, number: int) -> Round:
    """Time both sides, in a fresh process each, with no engine or timing cache from before. Raises TaskFailed."""
    with _holding(contenders, reference, settings, number, profiled=False) as held:
        ratios = held.take_turns(held.turns_in(settings.sampling.budget_s * _SHARE_OF_BUDGET), _TURN_S)
        latencies = [held.call(side, SummariseTurns()) for side in (0, 1)]
    timings = [
        replace(
            held.timings[side],
            latency_ms=latency,
            throughput_per_s=1000 * (each.pair.batch or 1) * (each.pair.concurrency or 1) / latency.median,
            others_cpu_share=None,
            unstable=[_IN_TURNS],
            virtual_cpu=host.is_virtual() and not each.pair.setup.on_gpu,
        )
        for side, (each, latency) in enumerate(zip(contenders, latencies, strict=True))
    ]
    return Round(statistics.median(ratios), timings)


def profile_round(
    contenders: Sequence[Contender], reference: Reference, settings: Settings, number: int
) -> list[NodeTimes]:
    """Profile both sides in processes that time nothing, with the device to themselves. Raises TaskFailed."""
    with _holding(contenders, reference, settings, number, profiled=True) as held:
        held.take_turns(min(_MOST_PROFILED_TURNS, held.turns_in(settings.sampling.budget_s)), 0)
        return [held.call(side, ReadProfile()) for side in (0, 1)]


@contextmanager
def _holding(
    contenders: Sequence[Contender], reference: Reference, settings: Settings, number: int, *, profiled: bool
) -> Iterator[Held]:
    """Open both sessions and check their answers. The block has the device to itself."""
    setup, lock = contenders[1].pair.setup, contenders[1].pool.lock
    held = Held([1, 0] if number % 2 else [0, 1], contenders[1].pair.decision.timeout or settings.timeout_s)
    sampling = Sampling(0, runs=1) if profiled else Sampling(settings.sampling.budget_s / 25)
    with ExitStack() as stack:
        tasks = []
        for side, each in enumerate(contenders):
            folder = stack.enter_context(temporary_folder(each.pool.scratch, "turns-"))
            each.pool.retire_idle_gpu_workers()
            convert = partial(each.pool.call, folder=folder, timeout_s=held.timeout_s, log=[])
            with lock.shared(), _on(side):
                session, _ = session_for(each.pair, folder, settings, convert)
            mode = Mode.END_TO_END if profiled else each.pair.mode
            calibrations = Calibrations(each.pool, settings.cache)
            check = calibrations.added_to(check_for(each.pair, reference), each.pair, held.timeout_s)
            session = replace(session, mode=mode, takes_turns=True, profiled=profiled)
            tasks.append(Hold(session, check, sampling, None if profiled else each.pair.concurrency))
            variables = setup.provider.variables(tasks[-1].session)
            held.workers.append((stack.enter_context(each.pool.worker(setup.target, Need.COLD, variables)), folder))

        def hold(side: int) -> None:
            seen = held.call(side, tasks[side])
            calibration = tasks[side].check.calibration
            chosen = calibration.chosen if calibration else []  # only a validation can tell a near tie from a fault
            with _on(side):
                if judged := [each for each in seen.outputs if each.name not in chosen]:
                    verdict.require_agreement(judged, "before timing, ")
            held.timings[side] = replace(seen.timing, workload=workload(contenders[side].pair, seen.inputs_hash))

        builds = setup.provider.compiles
        with lock.alone(setup.device) if builds else lock.shared(setup.device):
            list(in_parallel(hold, held.order, 1 if builds else 2))
        with lock.alone(setup.device):
            yield held
