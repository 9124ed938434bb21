"""Run tasks on one pair (a case on a target) at a time, for commands such as `explain` and `record`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from modeltests.backends.session import SessionRequest
from modeltests.common.errors import UserError
from modeltests.options.settings import Settings
from modeltests.runner import machine
from modeltests.runner.plan import Pair, Planner
from modeltests.runner.steps.sessions import session_for
from modeltests.runner.workspace import chosen_suites, open_workspace
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace
from modeltests.worker.parent.pool import Pool, open_pool
from modeltests.worker.tasks import Reply, Task


@dataclass(frozen=True)
class PairRunner:
    """The chosen pairs, and workers to give their tasks to."""

    settings: Settings
    stores: Workspace
    pool: Pool
    planner: Planner
    suites: list[Suite]
    log: list[str] = field(default_factory=list)

    def pairs(self) -> Iterator[Pair]:
        """Yield each pair, once its files are there."""
        suites = {suite.spec: suite for suite in self.suites}
        for pairs in self.planner.plan(self.suites):
            yield from self.planner.with_files(pairs, suites[pairs[0].spec].obtain([pairs[0].case])[0])

    def only_pair(self) -> Pair:
        """Return the one chosen pair. Raises UserError if there are more or none."""
        listed = [pair for pairs in self.planner.plan(self.suites) for pair in pairs]
        require_one([f"{pair.case.id} on {pair.setup.target.name}" for pair in listed], "cases")
        return list(self.pairs())[-1]  # the last is the one at a batch size, if one was asked for

    def call(self, task: Task[Reply], folder: Path, pair: Pair | None = None) -> Reply:
        """Run a task in a worker: on the pair's target, or on the CPU if no pair is given."""
        if not pair:
            with self.pool.lock.shared():
                return self.pool.call(task, folder, self.settings.timeout_s, self.log)
        with self.pool.lock.shared(pair.setup.device):
            timeout_s = pair.decision.timeout or self.settings.timeout_s
            return self.pool.call(task, folder, timeout_s, self.log, pair.setup.target)

    def session(self, pair: Pair, folder: Path) -> SessionRequest:
        """Describe the session that a run would open for this pair, converting its model if need be."""
        return session_for(pair, folder, self.settings, lambda task: self.call(task, folder))[0]


@contextmanager
def open_pair_runner(specs: Sequence[str], settings: Settings) -> Iterator[PairRunner]:
    """Open the suites, start workers and set up the targets."""
    policy = settings.policy()
    with open_workspace(settings) as workspace:
        suites = settings.part_of(chosen_suites(specs, settings, workspace)).suites
        with open_pool(settings, workspace.scratch) as pool:
            setups = machine.set_up_all(pool, machine.survey(pool, settings.targets), settings)
            yield PairRunner(settings, workspace, pool, Planner(setups, policy, settings), suites)


def require_one(names: Sequence[str], what: str) -> None:
    """Raise UserError unless there is exactly one name. `what` says what they are, in the plural."""
    if len(names) != 1:
        some = f" ({', '.join(names[:5])}{', ...' * (len(names) > 5)})" if names else ""
        raise UserError(f"{len(names) or 'no'} {what} match{some}. Pick exactly one with -k and -e.")
