"""Run the cases of a plan on threads, each of which drives one worker at a time at one station."""

import logging
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from modeltests.common.errors import MachineError
from modeltests.common.signals import uninterrupted
from modeltests.results.records import Status
from modeltests.runner.case_run import CaseRunner
from modeltests.runner.executor import Executor, ExecutorLost, placed
from modeltests.runner.outcomes import Finished
from modeltests.runner.plan import Pair, key_of
from modeltests.runner.processes.pool import Stopped
from modeltests.runner.supply import Supply

log = logging.getLogger(__name__)

_RECORD_EVERY_S = 0.05  # several at a time cost half as much each
_MOST_LOSSES = 3  # of machines under one case, after which the case is taken for the cause

Record = Callable[[Finished], None]
LastUse = Callable[[Sequence[Finished], Sequence[Executor]], None]


class Team:
    """Stations that are alike, so that any of them may take any case of the supply."""

    def __init__(
        self, stations: Sequence[Executor], supply: Supply, runner: CaseRunner, before_deleting: LastUse | None = None
    ) -> None:
        """`before_deleting` is called for each case that is streamed, while it still has its files."""
        self.stations, self.supply, self._runner = stations, supply, runner
        self._before_deleting = before_deleting if supply.streams else None
        self._changed = threading.Condition()
        self._returned: deque[list[Pair]] = deque()  # from stations that were lost
        self._losses: Counter[tuple[str, str]] = Counter()
        self._lost: set[Executor] = set()
        self._busy = 0

    def lanes(self) -> list[Executor]:
        """A station for each thread. Cases that are streamed past a small disk go one at a time, unless --jobs says."""
        most = 1 if self.supply.streams and not self._runner.settings.jobs else self.supply.cases
        return [station for station in self.stations for _ in range(min(station.jobs, most))]

    def work(self, station: Executor, record: Record) -> None:
        while pairs := self._take(station):
            left = {(pair.setup.target, pair.batch): pair for pair in pairs}
            done = []
            try:
                for finished in self._runner.run(pairs, station):
                    record(finished)
                    del left[finished.pair.setup.target, finished.pair.batch]
                    done.append(finished)
                if self._before_deleting:
                    self._before_deleting(done, self.stations)
            except ExecutorLost as loss:
                left = left if self._try_elsewhere(list(left.values()), station, loss, record) else {}
            if not left:
                self.supply.give_back(pairs)
            with self._changed:
                self._returned.extend([list(left.values())] if left else [])
                self._busy -= 1
                self._changed.notify_all()

    def _take(self, station: Executor) -> list[Pair]:
        """At the end it waits for the others, since one of them may yet lose its station."""
        with self._changed:
            if station in self._lost:
                return []
            self._busy += 1
            if self._returned:
                return self._returned.popleft()
        if pairs := self.supply.take():
            return pairs
        with self._changed:
            self._busy -= 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._returned or not self._busy or station in self._lost)
            if station in self._lost or not self._returned:
                return []
            self._busy += 1
            return self._returned.popleft()

    def _try_elsewhere(self, pairs: list[Pair], station: Executor, loss: ExecutorLost, record: Record) -> bool:
        with self._changed:
            if self._lost | {station} == set(self.stations):
                raise MachineError(f"{loss} No other like it is left. Bring one back, and go on with --resume.")
            if station not in self._lost:
                log.warning("%s Its cases go to the others.", loss)
            self._lost.add(station)
            self._losses[key_of(pairs)] += 1
            if self._losses[key_of(pairs)] < _MOST_LOSSES:
                return True
        for pair in pairs:
            text = f"{_MOST_LOSSES} machines were lost while they ran this case. The last: {loss}"
            record(self._runner.without_running(placed(pair, station), Status.CRASH, text))
        return False


def execute(teams: Sequence[Team], record: Record) -> None:
    """Call `record` on this thread for each result, within moments of its end."""
    finished: deque[Finished] = deque()
    ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    stopped = threading.Event()

    def hand_in(result: Finished) -> None:
        if stopped.is_set():  # its worker may have been killed by us
            raise Stopped
        finished.append(result)

    def record_all() -> None:
        with uninterrupted():
            for _ in range(len(finished)):
                record(finished.popleft())

    def work(team: Team, station: Executor) -> None:
        try:
            team.work(station, hand_in)
            ended.put(None)
        except BaseException as error:
            ended.put(error)

    lanes = [(team, station) for team in teams for station in team.lanes()]
    threads = [threading.Thread(target=work, args=lane, daemon=True) for lane in lanes]
    try:
        for thread in threads:
            thread.start()
        working = len(threads)
        while working:
            with suppress(queue.Empty):
                if error := ended.get(timeout=_RECORD_EVERY_S):
                    raise error
                working -= 1
            if finished:
                record_all()
    except BaseException:
        with uninterrupted():
            stopped.set()
            for station in (station for team in teams for station in team.stations):
                station.stop()
            with suppress(OSError):  # a full disk may be the very cause
                record_all()
        deadline = time.monotonic() + 1  # one may be waiting for another run's lock
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0, deadline - time.monotonic()))
        raise
