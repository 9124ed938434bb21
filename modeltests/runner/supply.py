"""Hand out the cases of a plan with their files: all fetched beforehand, or streamed past a small disk."""

import threading
from collections import deque
from concurrent.futures import Future
from functools import partial

from modeltests.common.threads import in_background
from modeltests.runner.case_run import CaseRunner
from modeltests.runner.plan import Pair, Plan, Planner, key_of
from modeltests.suites.shards import Durations, Part, expected_s


class Supply:
    def __init__(self, planner: Planner, part: Part, runner: CaseRunner, *, side_by_side: bool) -> None:
        """Cases that run `side_by_side` go longest first, so that no long one is left to run alone at the end."""
        self._planner, self._device_lock, suites = planner, runner.lock, part.suites
        self._suites = {suite.spec: suite for suite in suites}
        plan = planner.plan(suites)
        self._lacking = {key_of(pairs) for pairs in plan if runner.needs_files(pairs)}
        self._downloads = suites[0].downloads if suites else None
        wanted = [pairs[0].case for pairs in plan if key_of(pairs) in self._lacking]
        if not (self._downloads and self._downloads.choose_streaming(wanted, always=runner.settings.stream)):
            plan, self._downloads = self._with_files(plan), None
        self.planned = sum(map(len, plan))
        self.cases = len(plan)
        self.streams = self._downloads is not None
        self._waiting = deque(
            _longest_first(plan, part.durations, runner) if side_by_side and not self.streams else plan
        )
        self._ahead: Future[list[Pair]] | None = None
        self._taking, self._returned, self._out = threading.Lock(), threading.Condition(), 0

    def take(self) -> list[Pair]:
        """The next case's pairs; none at the end."""
        with self._taking:
            if not self._waiting:
                return []
            listed = self._waiting.popleft()
            if not self._downloads:
                return listed
            with self._returned:
                self._returned.wait_for(lambda: self._ahead or not self._out or self._has_room_for(listed))
                self._out += 1
            pairs = self._ahead.result() if self._ahead else self._fetch(listed)
            self.planned += len(pairs) - len(listed)
            early = self._waiting and self._has_room_for(self._waiting[0])
            self._ahead = in_background(partial(self._fetch, self._waiting[0])) if early else None
            return pairs

    def give_back(self, pairs: list[Pair]) -> None:
        if self._downloads:
            with self._returned:
                if key_of(pairs) in self._lacking:
                    self._downloads.release(pairs[0].case)
                self._out -= 1
                self._returned.notify_all()

    def _has_room_for(self, pairs: list[Pair]) -> bool:
        return not (self._downloads and self._downloads.shortage([pairs[0].case], with_margin=True))

    def _fetch(self, pairs: list[Pair]) -> list[Pair]:
        with self._device_lock.shared():  # hashing and unpacking would disturb a timing
            return self._with_files([pairs])[0]

    def _with_files(self, plan: Plan) -> Plan:
        by_case = {key_of(pairs): pairs for pairs in plan}
        for spec, suite in self._suites.items():
            keys = [key for key in by_case if key[0] == spec and key in self._lacking]
            for key, case in zip(keys, suite.obtain([by_case[key][0].case for key in keys]), strict=True):
                by_case[key] = self._planner.with_files(by_case[key], case)
        return list(by_case.values())


def _longest_first(plan: Plan, durations: Durations, runner: CaseRunner) -> Plan:
    """By earlier durations, or else by size."""
    sizes = [runner.size_up(pairs) for pairs in plan]
    lengths = expected_s([pairs[0].case for pairs in plan], durations) or sizes
    return [plan[position] for position in sorted(range(len(plan)), key=lambda position: -lengths[position])]
