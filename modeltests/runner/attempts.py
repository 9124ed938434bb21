"""A model is blamed only for a failure that it has in a fresh worker, and never for want of what others held."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from modeltests.backends.targets import CPU, Target
from modeltests.results.records import Status
from modeltests.runner.pool import Need, Pool
from modeltests.runner.process import Worker
from modeltests.runner.tasks import TaskFailed

T = TypeVar("T")
_CONFIRMATIONS = 3  # of a pass that follows a failure: with one, a model that fails at random would slip through


@dataclass(frozen=True)
class Attempts:
    pool: Pool
    crowded: bool  # whether other cases run at the same time
    log: list[str]
    warnings: list[str] = field(default_factory=list)

    def make(self, attempt: Callable[[Worker], T], target: Target, device: str) -> T:
        """Raises the TaskFailed of the last attempt."""
        try:
            with self.pool.gate.shared(device):
                return self._beside_others(attempt, target)
        except TaskFailed as failure:
            if not (self.crowded and failure.starved):
                raise
            first = failure
        self.log.append(f"\nbeside other models: {first}\nalone:\n")
        with self.pool.gate.alone(device):
            self.pool.retire_idle()
            found = self._fresh(attempt, target)
        self.warnings.append(f"beside other models it gave {first.status.value}, so it was run alone: {first}")
        return found

    def _beside_others(self, attempt: Callable[[Worker], T], target: Target) -> T:
        with self.pool.worker(target, Need.ANY) as worker:
            used = worker.used
            try:
                return self._logged(attempt, worker)
            except TaskFailed as failure:
                if failure.harmless or not used or (self.crowded and failure.starved):
                    raise
                # A plain error on the CPU leaves no device in a bad state.
                plain = target.provider == CPU and failure.status is Status.ERROR and not failure.starved
                first, broken, worker.suspect = failure, worker.suspect and not plain, True
            if broken:
                worker.kill()  # it may hold the memory that the next one needs
            self.log.append(f"\nin a worker that other models had used: {first}\nin a fresh one:\n")
            try:
                found = [self._fresh(attempt, target) for _ in range(_CONFIRMATIONS)][-1]
            except TaskFailed as second:
                worker.suspect = broken or str(second) != str(first)
                raise
        self.warnings.append(f"in a worker that other models had used, it gave {first.status.value}: {first}")
        return found

    def _fresh(self, attempt: Callable[[Worker], T], target: Target) -> T:
        with self.pool.worker(target, Need.FRESH) as worker:
            return self._logged(attempt, worker)

    def _logged(self, attempt: Callable[[Worker], T], worker: Worker) -> T:
        try:
            return attempt(worker)
        finally:
            self.log.append(worker.new_output())
