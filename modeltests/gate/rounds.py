"""Run two sessions in short turns, so that whatever disturbs one disturbs the other. They may be builds or models."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from modeltests.backends import host
from modeltests.backends.failures import TaskFailed
from modeltests.backends.provider import HOST
from modeltests.backends.session import NodeTimes
from modeltests.common.threads import in_parallel
from modeltests.results.records import Timing
from modeltests.runner.fingerprints import workload
from modeltests.runner.pair_session import Call, PairSession
from modeltests.runner.steps import verdict
from modeltests.timing.tasks import Hold, ReadProfile, SummariseTurns, TakeTurn
from modeltests.worker.parent.pool import Need
from modeltests.worker.tasks import Reply, Task

TURN_S = 0.02
WARM_UP_SHARE, ROUND_SHARE = 0.04, 0.2  # of the time budget, for one round
_LEAST_TURNS, _MOST_PROFILED_TURNS = 6, 30  # for each side
_IN_TURNS = "it was taken in short turns, and holds only beside the other build"


@dataclass(frozen=True)
class Player:
    """One side of one round: its pair, and the task that opens its session."""

    session: PairSession
    task: Hold
    checked: bool = True  # its answer must be right before it is timed


@dataclass(frozen=True)
class Round:
    """One measurement of both sides, each in a fresh process."""

    ratio: float  # the second player's latency over the first's
    timings: list[Timing]  # of each one's start and turns


class BaseFailed(TaskFailed):
    """The first player's failure, which says nothing against the second."""


@contextmanager
def blaming(side: int) -> Iterator[None]:
    """Raise BaseFailed for a task that fails in the block, if this is the first side."""
    try:
        yield
    except TaskFailed as failure:
        if side == 0:
            raise BaseFailed(failure.status, str(failure)) from None
        raise


def play_round(
    players: Sequence[Player], number: int, seconds: float, turn_s: float = TURN_S, need: Need = Need.COLD
) -> Round:
    """Time both sides for about so many seconds. The round's `number` says which starts. Raises TaskFailed."""
    with _open_turns(players, number, need) as turns:
        ratios = turns.take(turns.count_in(seconds), turn_s)
        latencies = [turns.call(side, SummariseTurns()) for side in (0, 1)]
    timings = []
    for side, latency in enumerate(latencies):
        pair, start = players[side].session.pair, turns.starts[side]
        at_once: float = (pair.batch or 1) * (pair.concurrency or 1)
        if players[side].task.phase and start.throughput_per_s:  # it counts tokens
            at_once = start.throughput_per_s * start.latency_ms.median / 1000
        timing = replace(
            start,
            latency_ms=latency,
            throughput_per_s=1000 * at_once / latency.median,
            others_cpu_share=None,
            unstable=[_IN_TURNS],
            virtual_cpu=host.is_virtual() and not pair.setup.on_gpu,
        )
        timings.append(timing)
    return Round(statistics.median(ratios), timings)


def profile_round(players: Sequence[Player], number: int, seconds: float) -> list[NodeTimes]:
    """Profile both sides for about so many seconds, in turns of one call. Raises TaskFailed."""
    with _open_turns(players, number, Need.COLD) as turns:
        turns.take(min(_MOST_PROFILED_TURNS, turns.count_in(seconds)), 0)
        return [turns.call(side, ReadProfile()) for side in (0, 1)]


class _Turns:
    """Two fresh workers, each of which holds a session."""

    def __init__(self, players: Sequence[Player], workers: Sequence[Call], number: int) -> None:
        self._players, self._workers = players, workers
        self.order = [1, 0] if number % 2 else [0, 1]
        self.starts: dict[int, Timing] = {}  # the brief timing that each side took on opening its session

    def call(self, side: int, task: Task[Reply]) -> Reply:
        with blaming(side):
            return self._workers[side](task)

    def start(self, side: int) -> None:
        """Open one side's session, and check its answer."""
        player = self._players[side]
        seen = self.call(side, player.task)
        self.starts[side] = seen.timing
        if not player.checked:
            return
        calibration = player.task.check.calibration
        chosen = calibration.chosen if calibration else []  # only a validation can tell a near tie from a fault
        if judged := [each for each in seen.outputs if each.name not in chosen]:
            with blaming(side):
                verdict.require_agreement(judged, "before timing, ")
        self.starts[side] = replace(seen.timing, workload=workload(player.session.pair, seen.inputs_hash))

    def count_in(self, seconds: float) -> int:
        """Count the turns that each side can take in this time."""
        slowest_ms = max(timing.latency_ms.median for timing in self.starts.values())
        slowest_s = max(TURN_S, slowest_ms * self._players[0].task.steps / 1000)
        return max(_LEAST_TURNS, int(seconds / slowest_s / 2))

    def take(self, count: int, turn_s: float) -> list[float]:
        """Return the ratio of each pair of turns. Which side goes first alternates."""
        ratios = []
        for number in range(count):
            order = self.order[::-1] if number % 2 else self.order
            times = {side: self.call(side, TakeTurn(turn_s)) for side in order}
            ratios.append(times[1] / times[0])
        return ratios


@contextmanager
def _open_turns(players: Sequence[Player], number: int, need: Need) -> Iterator[_Turns]:
    """Open both sessions. The block has the device to itself."""
    setups, lock = [player.session.pair.setup for player in players], players[1].session.pool.lock
    device = setups[1].device if setups[0].device == setups[1].device else HOST  # which keeps out every other timing
    for player in players:
        player.session.pool.retire_idle_gpu_workers()
    with ExitStack() as stack:
        workers = [stack.enter_context(player.session.own_worker(player.task.session, need)) for player in players]
        turns = _Turns(players, workers, number)
        compiles = any(setup.provider.compiles for setup in setups)
        with lock.alone(device) if compiles else lock.shared(device):
            list(in_parallel(turns.start, turns.order, 1 if compiles else 2))
        with lock.alone(device):
            yield turns
