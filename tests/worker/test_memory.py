"""How much runs at once."""

import queue
import threading

import pytest

from modeltests.backends import host
from modeltests.worker.parent.memory import MemoryBudget, default_jobs
from tests.support.command import wait_for

GIB = 1 << 30


def machine(monkeypatch, gibibytes, cpus=4):
    monkeypatch.setattr(host, "free_memory", lambda: gibibytes * GIB)
    monkeypatch.setattr(host, "usable_cpus", lambda: cpus)


@pytest.mark.parametrize(
    ("free", "cpus", "gpu", "shares", "jobs"),
    [
        (64, 4, None, 1, 5),
        (2, 16, None, 1, 2),
        (0, 16, None, 1, 1),
        (64, 16, 80 * GIB, 1, 4),
        (64, 16, 8 * GIB, 1, 2),
        (16, 16, 80 * GIB, 2, 2),
    ],
)
def test_the_default_number_of_jobs_is_set_by_the_scarcest_resource(monkeypatch, free, cpus, gpu, shares, jobs):
    machine(monkeypatch, free, cpus)
    assert default_jobs(gpu, shares) == jobs


class Cases:
    """Each takes its share on a thread, and holds it until it is released."""

    def __init__(self, budget):
        self._budget, self._entered, self.release = budget, queue.SimpleQueue(), {}

    def start(self, name, size):
        def hold():
            with self._budget.for_files_of(size):
                self._entered.put(name)
                self.release[name].wait(30)

        self.release[name] = threading.Event()
        threading.Thread(target=hold, daemon=True).start()
        return self

    def entered(self, seconds=30):
        try:
            return self._entered.get(timeout=seconds)
        except queue.Empty:
            return None


@pytest.mark.parametrize(("free", "gpu"), [(9, None), (64, 8 * GIB)])
def test_cases_that_do_not_fit_together_take_turns(monkeypatch, free, gpu):
    machine(monkeypatch, free)
    cases = Cases(MemoryBudget(2, gpu, 1))
    assert [cases.start(name, GIB).entered() for name in "ab"] == ["a", "b"]
    assert cases.start("c", GIB).entered(0.1) is None
    cases.release["a"].set()
    assert cases.entered() == "c"


def test_a_case_larger_than_the_machine_runs_alone_and_is_not_overtaken(monkeypatch):
    machine(monkeypatch, 9)
    cases = Cases(budget := MemoryBudget(2, None, 1))
    assert cases.start("small", 1).entered() == "small"
    cases.start("huge", 100 * GIB)
    wait_for(budget._turn.locked)
    assert cases.start("later", 1).entered(0.1) is None
    cases.release["small"].set()
    assert (cases.entered(), cases.entered(0.1)) == ("huge", None)
    cases.release["huge"].set()
    assert cases.entered() == "later"


def test_a_case_with_a_large_data_set_waits_for_the_memory_to_judge_it(monkeypatch):
    machine(monkeypatch, 9)
    cases = Cases(budget := MemoryBudget(2, None, 1))
    with budget.for_files_of(1) as make_room:
        make_room(GIB)
        assert cases.start("other", GIB).entered(0.1) is None
    assert cases.entered() == "other"
