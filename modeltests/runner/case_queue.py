"""Hand out the cases of a plan with their files: all fetched beforehand, or streamed past a small disk."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from modeltests.common.threads import in_background
from modeltests.runner.plan import Pair, Plan, Planner, key_of
from modeltests.suites.shards import Part
from modeltests.worker.parent.locks import DeviceLock


class CaseQueue:
    """The cases that a group of executors has yet to run. Each is a list of pairs."""

    def __init__(
        self, planner: Planner, part: Part, lock: DeviceLock, needs_files: Callable[[list[Pair]], bool]
    ) -> None:
        self._planner, self._lock = planner, lock
        self._suites = {suite.spec: suite for suite in part.suites}
        plan = planner.plan(part.suites)
        self._lacking = {key_of(pairs) for pairs in plan if needs_files(pairs)}
        self._downloads = part.suites[0].downloads if part.suites else None
        wanted = [pairs[0].case for pairs in plan if key_of(pairs) in self._lacking]
        if not (self._downloads and self._downloads.choose_streaming(wanted, always=planner.settings.stream)):
            plan, self._downloads = self._with_files(plan), None
        self.streams, self.planned, self.waiting = self._downloads is not None, sum(map(len, plan)), deque(plan)
        self.changed = threading.Condition()
        self._returned: deque[list[Pair]] = deque()  # by executors that were lost
        self._ahead: Future[list[Pair]] | None = None  # the files of the next case
        self._taken, self._fetching = 0, False

    def take(self, given_up: Callable[[], bool]) -> list[Pair]:
        """Return the next case, or none at the end. That is when all are finished, since one may yet be returned."""
        with self.changed:
            self.changed.wait_for(lambda: given_up() or self._returned or not self._taken or self._next_may_start())
            if given_up() or not (self._returned or self.waiting):
                return []
            if self._returned:
                return self._returned.popleft()
            listed, self._fetching = self.waiting.popleft(), self.streams
            self._taken += 1
        if not self.streams:
            return listed
        pairs = self._ahead.result() if self._ahead else self._fetch(listed)
        with self.changed:
            self.planned += len(pairs) - len(listed)
            early = self.waiting and self._has_room_for(self.waiting[0])
            self._ahead, self._fetching = in_background(partial(self._fetch, self.waiting[0])) if early else None, False
            self.changed.notify_all()
        return pairs

    def finish(self, pairs: list[Pair], left: list[Pair]) -> None:
        """Take back a case. Its pairs that are `left` go to another executor; with none, a streamed one is deleted."""
        with self.changed:
            if left:
                self._returned.append(left)
            else:
                self._taken -= 1
                if self._downloads and key_of(pairs) in self._lacking:
                    self._downloads.release(pairs[0].case)
            self.changed.notify_all()

    def _next_may_start(self) -> bool:
        return bool(self.waiting and not self._fetching and (self._ahead or self._has_room_for(self.waiting[0])))

    def _has_room_for(self, pairs: list[Pair]) -> bool:
        return not (self._downloads and self._downloads.shortage([pairs[0].case], with_margin=True))

    def _fetch(self, pairs: list[Pair]) -> list[Pair]:
        with self._lock.shared():  # hashing and unpacking would disturb a timing
            return self._with_files([pairs])[0]

    def _with_files(self, plan: Plan) -> Plan:
        by_case = {key_of(pairs): pairs for pairs in plan}
        for spec, suite in self._suites.items():
            keys = [key for key in by_case if key[0] == spec and key in self._lacking]
            for key, case in zip(keys, suite.obtain([by_case[key][0].case for key in keys]), strict=True):
                by_case[key] = self._planner.with_files(by_case[key], case)
        return list(by_case.values())
