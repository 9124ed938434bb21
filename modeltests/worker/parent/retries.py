"""Retry a failure, so that a model is neither blamed for its worker or its neighbours, nor excused by luck."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeVar

from modeltests.backends.failures import TaskFailed
from modeltests.backends.targets import CPU, Target
from modeltests.results.records import Status
from modeltests.worker.parent.pool import Need, Pool
from modeltests.worker.parent.process import Answer, Worker
from modeltests.worker.tasks import Task

T = TypeVar("T")
Attempt = Callable[[Worker | Answer], T]

_REPEATS = 3  # on each side, before a worker takes the blame: with fewer, a model that fails at random slips through


@dataclass(frozen=True)
class Retries:
    """The attempts of one test, with the warnings that they lead to."""

    pool: Pool
    log: list[str]
    warnings: list[str] = field(default_factory=list)
    ahead: list[Answer] = field(default_factory=list)  # to tasks that were done before they were asked for

    def make(self, attempt: Attempt[T], target: Target, device: str, task: Task[Any] | None = None) -> T:
        """Return what the last attempt gave, or raise the TaskFailed of the one that counts.

        `task` is what each attempt asks of its worker. If that was answered ahead, the first attempt gets that answer.
        """
        answer = self.ahead.pop() if self.ahead and self.ahead[-1].task == task else None
        if answer and answer.final:
            return self._logged(attempt, answer)
        lent = nullcontext(answer.worker) if answer else self.pool.worker(target, Need.ANY)
        try:
            with self.pool.lock.shared(device) as had_company, lent as worker:
                used = answer.was_used if answer else worker.used
                try:
                    return self._logged(attempt, answer or worker)
                except TaskFailed as failure:
                    if failure.harmless or not used or (failure.starved and had_company()):
                        raise
                    return self._second_opinion(attempt, target, worker, failure)
        except TaskFailed as failure:
            if not (failure.starved and had_company()):
                raise
            return self._alone(attempt, target, device, failure)

    def _second_opinion(self, attempt: Attempt[T], target: Target, used: Worker, first: TaskFailed) -> T:
        """Try fresh workers. The used one is at fault only if they keep passing while it, if alive, keeps failing."""
        no_device_error = first.status is Status.ERROR and target.provider == CPU and not first.starved
        if not (intact := not used.suspect or no_device_error):
            used.kill()  # it may hold the memory that the next one needs
        self.log.append(f"\nin a worker that other models had used: {first}\nin a fresh one:\n")
        try:
            self._fresh(attempt, target)
        except TaskFailed as second:
            used.suspect = not intact or str(second) != str(first)
            raise
        try:
            if intact and not all(self._fails(attempt, used) for _ in range(_REPEATS)):
                raise first
            found = [self._fresh(attempt, target) for _ in range(_REPEATS - 1)][-1]
        finally:
            used.suspect = True
        self.warnings.append(f"in a worker that other models had used, it gave {first.status.value}: {first}")
        return found

    def _alone(self, attempt: Attempt[T], target: Target, device: str, first: TaskFailed) -> T:
        self.log.append(f"\nbeside other models: {first}\nalone:\n")
        with self.pool.lock.alone(device):
            self.pool.retire_idle()
            found = self._fresh(attempt, target)
        self.warnings.append(f"beside other models it gave {first.status.value}, so it was run alone: {first}")
        return found

    def _fresh(self, attempt: Attempt[T], target: Target) -> T:
        with self.pool.worker(target, Need.FRESH) as worker:
            return self._logged(attempt, worker)

    def _fails(self, attempt: Attempt[T], worker: Worker) -> bool:
        try:
            self._logged(attempt, worker)
        except TaskFailed:
            return True
        return False

    def _logged(self, attempt: Attempt[T], worker: Worker | Answer) -> T:
        try:
            return attempt(worker)
        finally:
            self.log.append(worker.new_output())
