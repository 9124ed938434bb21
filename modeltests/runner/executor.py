"""An executor is where cases run: this machine with one of its GPUs, or the same on another machine."""

import logging
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Protocol

from modeltests.backends import host
from modeltests.common.cache import Cache
from modeltests.common.errors import MachineError
from modeltests.common.threads import in_parallel
from modeltests.options.settings import Settings
from modeltests.results.records import Result
from modeltests.runner import machine
from modeltests.runner.machine import Setup
from modeltests.runner.outcomes import Finished
from modeltests.runner.plan import Pair
from modeltests.runner.protocol import run_test
from modeltests.runner.series import next_tests
from modeltests.runner.steps.further_timings import time_further
from modeltests.runner.steps.references import References
from modeltests.runner.steps.state import RunningTest
from modeltests.worker.parent import memory
from modeltests.worker.parent.pool import Pool, open_pool

log = logging.getLogger(__name__)

Job = tuple[Pair, Result]  # with its blank result


class ExecutorLost(Exception):
    """An executor's machine is gone, and what it was doing has no result."""


class Executor(Protocol):
    """A place that runs cases."""

    @property
    def setups(self) -> Sequence[Setup]: ...

    @property
    def jobs(self) -> int:
        """How many cases it takes at a time."""

    def run(self, jobs: Sequence[Job], size: int) -> Generator[Finished, None, None]:
        """Run pairs of one case, whose files have this size in bytes. Raises ExecutorLost."""

    def stop(self) -> None:
        """End all that it is doing."""


def by_kind(executors: Sequence[Executor]) -> list[tuple[list[Executor], list[Setup]]]:
    """Group executors by their kind of GPU, each group with its targets. Those that need no GPU go to the first."""
    groups: dict[str, list[Executor]] = {}
    for executor in executors:
        gpu = next((setup.gpu.name for setup in executor.setups if setup.gpu and setup.provider.uses_gpu), "")
        groups.setdefault(gpu, []).append(executor)
    return [
        (alike, [setup for setup in alike[0].setups if setup.provider.uses_gpu or not number])
        for number, (_, alike) in enumerate(sorted(groups.items()))
    ]


def placed(pair: Pair, executor: Executor) -> Pair:
    """Return the pair as it runs on this executor."""
    setup = next(setup for setup in executor.setups if setup.target == pair.setup.target)
    return pair if setup is pair.setup else replace(pair, setup=setup)


class LocalExecutor:
    """An executor on this machine, with one pool of workers."""

    def __init__(
        self, pool: Pool, setups: Sequence[Setup], settings: Settings, shares: int = 1, references: Pool | None = None
    ) -> None:
        """Take one of `shares` equal parts of the machine. `references` runs the cases that have no stored outputs."""
        gpu_bytes = next((setup.gpu.memory_bytes for setup in setups if setup.gpu and setup.gpu.memory_bytes), None)
        self.setups, self.jobs = setups, settings.jobs or memory.default_jobs(gpu_bytes, shares)
        self._budget = memory.MemoryBudget(self.jobs, gpu_bytes, shares)
        self.pool, self._references, self._settings = pool, references or pool, settings
        self._own = pool if references else None

    def run(self, jobs: Sequence[Job], size: int) -> Generator[Finished, None, None]:
        """Run the pairs in turn, once there is memory for them. They may be those of several small cases."""
        waiting = deque(jobs)
        with (
            self._budget.for_files_of(size) as room,
            References(self._references, self._settings.cache, self._own, room, size) as references,
        ):
            while waiting:
                with next_tests(waiting, self.pool, self._settings) as tests:
                    for test in tests:
                        results = _with_its_timings(test, run_test(test, references), waiting)
                        # A check and its timings are stored together, so that --resume finds all of them or none.
                        yield from results if test.pair.only_times else list(results)

    def stop(self) -> None:
        """Kill its workers."""
        self.pool.stop()
        self._references.stop()


def _with_its_timings(test: RunningTest, finished: Finished, waiting: deque[Job]) -> Iterator[Finished]:
    """Yield a test's result, and then take from `waiting` the pairs that share its check."""
    yield finished
    while waiting and waiting[0][0].shares_check_of(finished.pair):
        yield time_further(test, finished.result, *waiting.popleft())


def local_executors(
    stack: ExitStack, pool: Pool, settings: Settings, references: Pool | None = None
) -> list[LocalExecutor]:
    """Open an executor for each GPU that is like the first, so that no verdict depends on which took a case."""
    facts = machine.survey(pool, settings.targets, cache := Cache(settings.cache))
    setups = machine.set_up_all(pool, facts, settings)
    if settings.plugins and len({setup.plugin for setup in setups} - {None}) < len(settings.plugins):
        log.warning("a --plugin is not tested, because -e does not name its provider. `modeltests doctor` shows it.")
    pinned = references or facts.plugins or any(option.key.endswith("device_id") for option in settings.options)
    others = range(1, 0 if pinned or not any(setup.provider.uses_gpu for setup in setups) else len(facts.gpus))
    names = list(map(host.gpu_name, others))
    pools = [stack.enter_context(open_pool(settings, pool.scratch, pool.build, pool.lock, name)) for name in names]
    tried = in_parallel(partial(_like, setups, settings, cache), list(zip(names, pools, strict=True)), len(pools))
    places = [(pool, setups), *((other, own) for other, own in zip(pools, tried, strict=True) if own)]
    return [LocalExecutor(*place, settings, len(places), references) for place in places]


def _like(first: Sequence[Setup], settings: Settings, cache: Cache, gpu: tuple[str, Pool]) -> list[Setup] | None:
    name, pool = gpu
    try:
        facts = machine.survey(pool, [setup.target for setup in first], cache)
        if facts.gpu and not any(setup.gpu and setup.gpu.name == facts.gpu.name for setup in first):
            why = f"it is another kind ({facts.gpu.name}). Test on it with CUDA_VISIBLE_DEVICES={name}."
        else:
            own = [machine.set_up(pool, facts, setup.target, settings) for setup in first]
            if [(each.environment, each.tf32) for each in own] == [(each.environment, each.tf32) for each in first]:
                return own
            why = "its probe differs from the first GPU's."
    except MachineError as error:
        why = str(error)
    pool.retire_idle()
    log.warning("GPU %s is not used: %s", name, why)
    return None
