"""For commands that work on pairs one at a time, outside a run: the pairs, and workers to give them to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from modeltests.backends.session import SessionRequest
from modeltests.common.errors import UserError
from modeltests.runner import machine
from modeltests.runner.plan import Pair, Planner
from modeltests.runner.processes.pool import Pool, open_pool
from modeltests.runner.settings import Settings
from modeltests.runner.steps.sessions import session_for
from modeltests.runner.tasks import Reply, Task
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace
from modeltests.workflows.workspace import chosen_suites, open_workspace


@dataclass(frozen=True)
class PairRunner:
    settings: Settings
    stores: Workspace
    pool: Pool
    planner: Planner
    suites: list[Suite]
    log: list[str] = field(default_factory=list)

    def pairs(self) -> Iterator[Pair]:
        """Each with its files."""
        suites = {suite.spec: suite for suite in self.suites}
        for pairs in self.planner.plan(self.suites):
            yield from self.planner.with_files(pairs, suites[pairs[0].spec].obtain([pairs[0].case])[0])

    def only_pair(self) -> Pair:
        listed = [pair for pairs in self.planner.plan(self.suites) for pair in pairs]
        require_one([f"{pair.case.id} on {pair.setup.target.name}" for pair in listed], "cases")
        return list(self.pairs())[-1]  # the last is the one at a batch size, if one was asked for

    def call(self, task: Task[Reply], folder: Path, pair: Pair | None = None) -> Reply:
        """On the pair's target, or else on the CPU."""
        if not pair:
            with self.pool.lock.shared():
                return self.pool.call(task, folder, self.settings.timeout_s, self.log)
        with self.pool.lock.shared(pair.setup.device):
            timeout_s = pair.decision.timeout or self.settings.timeout_s
            return self.pool.call(task, folder, timeout_s, self.log, pair.setup.target)

    def session(self, pair: Pair, folder: Path) -> SessionRequest:
        return session_for(pair, folder, self.settings, lambda task: self.call(task, folder))[0]


@contextmanager
def open_pair_runner(specs: Sequence[str], settings: Settings) -> Iterator[PairRunner]:
    policy = settings.policy()
    with open_workspace(settings) as workspace:
        suites = settings.part_of(chosen_suites(specs, settings, workspace)).suites
        with open_pool(settings, workspace.scratch) as pool:
            setups = machine.set_up_all(pool, machine.survey(pool, settings.targets), settings)
            yield PairRunner(settings, workspace, pool, Planner(setups, policy, settings), suites)


def require_one(names: Sequence[str], what: str) -> None:
    if len(names) != 1:
        some = f" ({', '.join(names[:5])}{', ...' * (len(names) > 5)})" if names else ""
        raise UserError(f"{len(names) or 'no'} {what} match{some}. Pick exactly one with -k and -e.")
