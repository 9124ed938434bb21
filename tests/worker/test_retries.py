"""Whose fault a failure is, with workers that do as each test scripts them."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from modeltests.backends.failures import Failure, TaskFailed
from modeltests.backends.registry import TARGETS
from modeltests.results.records import Status
from modeltests.worker.parent.pool import Need
from modeltests.worker.parent.retries import Retries

WRONG = TaskFailed(Status.MISMATCH, "wrong")
OTHERWISE_WRONG = TaskFailed(Status.MISMATCH, "wrong in another way")
CRASH = TaskFailed(Status.CRASH, "crashed")
REFUSED = TaskFailed(Status.ERROR, "refused", Failure.REFUSED)
NO_MEMORY = TaskFailed(Status.ERROR, "no memory", Failure.OUT_OF_MEMORY)
LATE = TaskFailed(Status.TIMEOUT, "late")


class ScriptedPool:
    """Its first worker gives the outcomes in `first`, and fresh workers those in `fresh`. None is a pass."""

    def __init__(self, first, fresh=(), *, used=True, company=False):
        self.calls, self.lock, self._fresh, self._company = [], self, iter(fresh), company
        self.first = self._worker("first", iter(first), used)

    def _worker(self, name, outcomes, used=False):
        kill = lambda: self.calls.append(f"kill {name}")  # noqa: E731
        return SimpleNamespace(name=name, outcomes=outcomes, used=used, suspect=False, new_output=str, kill=kill)

    @contextmanager
    def worker(self, target, need):
        yield self.first if need is Need.ANY else self._worker("fresh", self._fresh)

    @contextmanager
    def shared(self, device):
        yield lambda: self._company

    @contextmanager
    def alone(self, device):
        self.calls.append("alone")
        yield

    def retire_idle(self):
        pass

    def attempt(self, worker):
        self.calls.append(worker.name)
        if failure := next(worker.outcomes):
            worker.suspect = failure.status is not Status.MISMATCH and not failure.harmless
            raise failure

    def outcome(self):
        retries = Retries(self, [])
        try:
            retries.make(self.attempt, TARGETS["cpu"], "cpu")
        except TaskFailed as failure:
            return failure
        return "passes with a warning" if retries.warnings else "passes"


@pytest.mark.parametrize(
    ("pool", "outcome", "calls"),
    [
        (ScriptedPool([None]), "passes", "first"),
        (ScriptedPool([REFUSED]), REFUSED, "first"),
        (ScriptedPool([WRONG], used=False), WRONG, "first"),
        (ScriptedPool([WRONG], [OTHERWISE_WRONG]), OTHERWISE_WRONG, "first,fresh"),
        (ScriptedPool([WRONG] * 4, [None] * 3), "passes with a warning", "first,fresh,first,first,first,fresh,fresh"),
        (ScriptedPool([WRONG, WRONG, None], [None]), WRONG, "first,fresh,first,first"),  # it fails at random
        (ScriptedPool([WRONG] * 4, [None, None, CRASH]), CRASH, "first,fresh,first,first,first,fresh,fresh"),
        (ScriptedPool([CRASH], [None] * 3), "passes with a warning", "first,kill first,fresh,fresh,fresh"),
        (ScriptedPool([NO_MEMORY], [None], company=True), "passes with a warning", "first,alone,fresh"),
        (ScriptedPool([LATE], [LATE], company=True), LATE, "first,alone,fresh"),
        (ScriptedPool([LATE], used=False), LATE, "first"),
    ],
)
def test_a_failure_counts_unless_its_worker_or_its_neighbours_are_shown_to_be_at_fault(pool, outcome, calls):
    assert (pool.outcome(), ",".join(pool.calls)) == (outcome, calls)


@pytest.mark.parametrize(("second", "suspect"), [(WRONG, False), (OTHERWISE_WRONG, True)])
def test_a_used_worker_is_kept_only_if_a_fresh_one_fails_in_the_same_way(second, suspect):
    (pool := ScriptedPool([WRONG], [second])).outcome()
    assert pool.first.suspect is suspect
