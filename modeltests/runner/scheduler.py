"""Decide which pairs have to run, and give them to executors: one thread for each case in flight."""

import logging
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from modeltests.common.errors import CaseError, MachineError
from modeltests.common.signals import uninterrupted
from modeltests.options.settings import Settings
from modeltests.results.records import Status
from modeltests.rules.decide import Policy
from modeltests.runner.case_queue import CaseQueue
from modeltests.runner.executor import Executor, ExecutorLost, Job, by_kind, placed
from modeltests.runner.fingerprints import Content, content_if_small, content_of
from modeltests.runner.outcomes import Finished, ResumeCache, blank_result, concluded
from modeltests.runner.plan import Pair, Planner, key_of
from modeltests.runner.series import is_plain
from modeltests.suites.shards import Part, expected_s
from modeltests.worker.parent.locks import DeviceLock
from modeltests.worker.parent.pool import Stopped

log = logging.getLogger(__name__)

_RECORD_EVERY_S = 0.05  # several at a time cost half as much each
_LONGEST_SERIES = 32  # of small cases that one worker takes in one go
_SERIES_EACH = 8  # at least, for each thread, so that the work is still spread evenly
_QUICK_S = 0.05  # a case that is known to take longer joins no series
_MOST_LOSSES = 3  # of machines under one case, after which the case is taken for the cause

Record = Callable[[Sequence[Finished]], None]
LastUse = Callable[[Sequence[Finished], Sequence[Executor]], None]


class Scheduler:
    """Runs every case once on each kind of executor, apart from what is skipped or has a result that still holds."""

    def __init__(
        self,
        executors: Sequence[Executor],
        part: Part,
        policy: Policy,
        settings: Settings,
        earlier: ResumeCache,
        lock: DeviceLock,
    ) -> None:
        """Make the plan, and fetch its files unless they are streamed."""
        self._settings, self._earlier, self._lock = settings, earlier, lock
        self._small: dict[tuple[str, str], Content] = {}  # of the cases that were hashed ahead of time
        self._groups: dict[CaseQueue, Sequence[Executor]] = {}
        for alike, setups in by_kind(executors):
            cases = CaseQueue(Planner(setups, policy, settings), part, self._lock, self._needs_files)
            self._groups[cases] = alike
            if not cases.streams:
                cases.waiting = self._in_order(cases.waiting, part, alike)
        self._finished: deque[Finished] = deque()
        self._losses: Counter[tuple[str, str]] = Counter()
        self._lost: set[Executor] = set()
        self._stopped = False

    @property
    def planned(self) -> int:
        """How many results there will be. Streaming may add sizes and phases as it goes."""
        return sum(cases.planned for cases in self._groups)

    def run(self, record: Record, before_deleting: LastUse | None = None) -> None:
        """Run the plan, and call `record` on this thread with each few results, within moments of their end.

        `before_deleting` is called for each case that is streamed, while it still has its files.
        """
        ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

        def work(cases: CaseQueue, executor: Executor) -> None:
            try:
                self._work(cases, executor, before_deleting if cases.streams else None)
                ended.put(None)
            except BaseException as error:
                ended.put(error)

        def record_all() -> None:
            with uninterrupted():
                record([self._finished.popleft() for _ in range(len(self._finished))])

        threads = [
            threading.Thread(target=work, args=(cases, executor), daemon=True)
            for cases, alike in self._groups.items()
            for executor in alike
            for _ in range(min(executor.jobs, 1 if cases.streams and not self._settings.jobs else len(cases.waiting)))
        ]
        try:
            for thread in threads:
                thread.start()
            working = len(threads)
            while working:
                with suppress(queue.Empty):
                    if error := ended.get(timeout=_RECORD_EVERY_S):
                        raise error
                    working -= 1
                if self._finished:
                    record_all()
        except BaseException:
            with uninterrupted(), suppress(OSError):  # a full disk may be the very cause
                self._stop()
                record_all()
            deadline = time.monotonic() + 1  # one may be waiting for another run's lock
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(max(0, deadline - time.monotonic()))
            raise

    def _stop(self) -> None:
        self._stopped = True
        for cases, alike in self._groups.items():
            for executor in alike:
                executor.stop()
            with cases.changed:
                cases.changed.notify_all()

    def _work(self, cases: CaseQueue, executor: Executor, before_deleting: LastUse | None) -> None:
        while pairs := cases.take(lambda: self._stopped or executor in self._lost):
            left, done = {_name(pair): pair for pair in pairs}, []
            try:
                for finished in self._results(pairs, executor):
                    if self._stopped:  # its worker may have been killed by us
                        raise Stopped
                    self._finished.append(finished)
                    done.append(finished)
                    del left[_name(finished.pair)]
                if before_deleting:
                    before_deleting(done, self._groups[cases])
            except ExecutorLost as loss:
                if self._lose(cases, executor, pairs, loss) >= _MOST_LOSSES:
                    text = f"{_MOST_LOSSES} machines were lost while they ran this case. The last: {loss}"
                    self._finished += [
                        self._not_run(placed(each, executor), Status.CRASH, text) for each in left.values()
                    ]
                    left = {}
            cases.finish(pairs, list(left.values()))

    def _results(self, pairs: list[Pair], executor: Executor) -> Iterator[Finished]:
        """Yield a result for each pair. The executor gets only those that have to be run."""
        groups: list[list[Job]] = []  # each a pair, with those that share its check
        size = 0
        for pair in (placed(pair, executor) for pair in pairs):
            if not self._runs(pair):
                yield self._not_run(pair, Status.SKIPPED, pair.decision.reason)
                continue
            try:
                content = self._content(pair)
            except CaseError as error:
                yield self._not_run(pair, Status.SKIPPED if pair.only_times else Status.ERROR, str(error))
                continue
            blank, size = blank_result(pair, content.hash, self._settings), max(size, content.size)
            if not (groups and pair.only_times):
                groups.append([])
            groups[-1].append((pair, blank))
        jobs: list[Job] = []
        for group in groups:
            kept = [Finished(job[0], old, reused=True) for job in group if (old := self._earlier.still_valid(*job))]
            if len(kept) == len(group):
                yield from kept
            else:
                jobs += group
        if jobs:
            yield from executor.run(jobs, size)

    def _lose(self, cases: CaseQueue, executor: Executor, pairs: list[Pair], loss: ExecutorLost) -> int:
        """Stop using an executor, and return how many have been lost under this case."""
        with cases.changed:
            if self._lost | {executor} >= set(self._groups[cases]):
                raise MachineError(f"{loss} No other like it is left. Bring one back, and go on with --resume.")
            if executor not in self._lost:
                log.warning("%s Its cases go to the others.", loss)
            self._lost.add(executor)
            self._losses[key_of(pairs)] += 1
            return self._losses[key_of(pairs)]

    def _in_order(self, plan: Sequence[list[Pair]], part: Part, executors: Sequence[Executor]) -> deque[list[Pair]]:
        """Put the longest cases first, so that none is left to run alone at the end, and join small ones in series."""
        jobs, sizes = sum(executor.jobs for executor in executors), list(map(self._size, plan))
        seconds = expected_s([pairs[0].case for pairs in plan], part.durations)
        order = sorted(range(len(plan)), key=lambda number: -(seconds or sizes)[number] if jobs > 1 else 0)
        most = min(_LONGEST_SERIES, len(plan) // (_SERIES_EACH * jobs)) if not self._settings.ray else 1
        entries, joinable = deque[list[Pair]](), False
        for number in order:
            pairs, quick = plan[number], not seconds or seconds[number] < _QUICK_S
            joins = quick and len(pairs) == 1 and key_of(pairs) in self._small and is_plain(pairs[0], self._settings)
            entries.append(entries.pop() + pairs if joins and joinable and len(entries[-1]) < most else pairs)
            joinable = joins
        return entries

    def _size(self, pairs: list[Pair]) -> int:
        """Measure a case in bytes. Hash a small one too, which costs a third of what it would among the threads."""
        case = pairs[0].case
        if case.fp16 or not any(map(self._runs, pairs)) or not (content := content_if_small(case)):
            return case.size() or 0
        self._small[key_of(pairs)] = content
        return content.size

    def _needs_files(self, pairs: list[Pair]) -> bool:
        """Spare a download where each pair is skipped, or has a result that holds and is not timed again."""
        running, settings = list(filter(self._runs, pairs)), self._settings
        if (
            not (pairs[0].case.pinned and self._earlier)
            or self._earlier.has_further_timings(pairs[0].case)
            or settings.dims
            or settings.batch_sizes
            or settings.concurrency
            or (settings.baseline and settings.timed)
        ):
            return bool(running)
        try:
            blanks = ((pair, blank_result(pair, self._content(pair).hash, settings)) for pair in running)
            return not all(self._earlier.still_valid(pair, blank) for pair, blank in blanks)
        except CaseError:
            return True

    def _runs(self, pair: Pair) -> bool:
        return pair.decision.action != "skip" or self._settings.run_skipped

    def _content(self, pair: Pair) -> Content:
        known = None if pair.dims else self._small.get(key_of([pair]))  # a sweep leaves the stored data out
        return known or content_of(pair.case, pair.fp16_case, self._lock.shared)

    def _not_run(self, pair: Pair, status: Status, message: str) -> Finished:
        return Finished(pair, concluded(pair, blank_result(pair, "", self._settings), status, message, ran=False))


def _name(pair: Pair) -> object:
    return pair.spec, pair.label, pair.setup.target.name
