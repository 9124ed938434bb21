"""Time one pair on two builds, turn and turn about, so that whatever disturbs one disturbs the other."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from modeltests.common.scratch import temporary_folder
from modeltests.common.threads import in_parallel
from modeltests.results.records import Timing
from modeltests.runner import verdict
from modeltests.runner.plan import Pair
from modeltests.runner.pool import Need, Pool
from modeltests.runner.process import Worker
from modeltests.runner.sessions import session_for
from modeltests.runner.settings import Settings
from modeltests.runner.tasks import Check, Hold, Reference, Sampling, TakeTurn, TaskFailed

_TURN_S = 0.02
_LEAST_TURNS = 6  # for each side
_SHARE_OF_BUDGET = 0.2  # for one round


@dataclass(frozen=True)
class Contender:
    pool: Pool
    pair: Pair


@dataclass(frozen=True)
class Round:
    ratio: float  # the second contender's latency over the first's
    timings: list[Timing]  # of each one's start and warm-up
    base_ms: float  # the first contender's median over its turns, when it had the device to itself


class BaseFailed(TaskFailed):
    """The first contender's failure, which says nothing against the second."""


@contextmanager
def _on(side: int) -> Iterator[None]:
    try:
        yield
    except TaskFailed as failure:
        raise failure if side else BaseFailed(failure.status, str(failure)) from None


def play_round(contenders: Sequence[Contender], reference: Reference, settings: Settings, number: int) -> Round:
    """In a fresh process each, with no engine or timing cache from before. Raises TaskFailed."""
    order, gate = [1, 0] if number % 2 else [0, 1], contenders[0].pool.gate
    with ExitStack() as stack:
        tasks, workers, timings, log = [], list[Worker](), {}, list[str]()
        for each in contenders:
            folder = stack.enter_context(temporary_folder(each.pool.scratch, "duel-"))
            each.pool.retire_idle_gpu_workers()
            convert = partial(each.pool.call, folder=folder, timeout_s=settings.timeout_s, log=log)
            with gate.shared():
                session, _ = session_for(each.pair, folder, settings, convert)
            check = Check(reference, each.pair.decision.tolerances, each.pair.fp16_case is not None)
            tasks.append(
                Hold(
                    replace(session, mode=each.pair.mode, takes_turns=True),
                    check,
                    Sampling(settings.sampling.budget_s / 25),
                )
            )
            workers.append(stack.enter_context(each.pool.worker(each.pair.setup.target, Need.COLD)))

        def hold(side: int) -> None:
            with _on(side):
                held = workers[side].call(tasks[side], tasks[side].session.scratch, settings.timeout_s)
                verdict.require_agreement(held.outputs, "before timing, ")
            timings[side] = held.timing

        def turn(side: int) -> float:
            with _on(side):
                return workers[side].call(TakeTurn(_TURN_S), tasks[side].session.scratch, settings.timeout_s)

        device, builds = contenders[0].pair.setup.device, contenders[0].pair.setup.target.builds_engines
        with gate.alone(device) if builds else gate.shared(device):  # TensorRT times its kernels as it builds
            list(in_parallel(hold, order, 1 if builds else 2))
        with gate.alone(device):
            slowest_s = max(_TURN_S, *(timing.latency_ms.median / 1000 for timing in timings.values()))
            turns = max(_LEAST_TURNS, int(settings.sampling.budget_s * _SHARE_OF_BUDGET / slowest_s / 2))
            times = [{side: turn(side) for side in (order[::-1] if count % 2 else order)} for count in range(turns)]
    ratio, base_ms = statistics.median(t[1] / t[0] for t in times), statistics.median(t[0] for t in times)
    return Round(ratio, [timings[0], timings[1]], base_ms)
