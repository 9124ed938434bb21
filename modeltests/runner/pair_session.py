"""Run tasks on a pair, which is a case on a target. Every command that does so goes through `PairSession`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from modeltests.backends.session import SessionRequest
from modeltests.common.errors import UserError
from modeltests.options.settings import Settings
from modeltests.results.calibration import Calibration
from modeltests.runner import machine
from modeltests.runner.calibrations import Calibrations
from modeltests.runner.plan import Pair, Planner
from modeltests.runner.steps.references import References
from modeltests.runner.steps.sessions import check_for, plain_session, session_for
from modeltests.runner.workspace import chosen_suites, open_workspace
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace
from modeltests.worker.parent.pool import Need, Pool, open_pool
from modeltests.worker.tasks import Check, Reference, Reply, Task


class Call(Protocol):
    """Has one worker do a task."""

    def __call__(self, task: Task[Reply]) -> Reply:
        """Return its reply."""


class PairSession:
    """One pair with the workers of one build, and a scratch folder. Whatever runs a task may raise TaskFailed."""

    def __init__(self, pool: Pool, pair: Pair, settings: Settings, folder: Path) -> None:
        self.pool, self.pair, self.settings, self.folder = pool, pair, settings, folder
        self.timeout_s = pair.decision.timeout or settings.timeout_s
        self.log: list[str] = []  # what its workers printed
        self.warnings: list[str] = []  # about the conversion of its model

    def plain_request(self) -> SessionRequest:
        """Describe a session on the model as it is stored."""
        return plain_session(self.pair, self.folder, self.settings)

    def request(self) -> SessionRequest:
        """Describe the session that a run would open, and convert the model to FP16 if the target needs that."""
        request, warnings = session_for(self.pair, self.folder, self.settings, self.call_on_cpu)
        self.warnings += warnings
        return request

    @contextmanager
    def reference(self) -> Iterator[Reference]:
        """Yield the right answers: the stored ones, or else the CPU provider's, which last for the block."""
        with References(self.pool) as references:
            yield references.get(self.pair, self.timeout_s, self.log)

    def calibration(self, reference: Reference) -> Calibration:
        """Return the pair's calibration, making it if need be. It has a `problem` if that could not be done."""
        return Calibrations(self.pool, self.settings.cache).get(self.pair, reference, self.timeout_s, self.log)

    def check(self, reference: Reference) -> Check:
        """Return the check that a run would make, with the calibration that it needs or that an earlier one left."""
        calibrations = Calibrations(self.pool, self.settings.cache)
        return calibrations.added_to(check_for(self.pair, reference), self.pair, self.timeout_s)

    def claim(self) -> AbstractContextManager[object]:
        """Claim the device for work, alone if that builds engines. Inside the caller's own claim, it does nothing."""
        lock, setup = self.pool.lock, self.pair.setup
        if lock.is_held():
            return nullcontext()
        return lock.alone(setup.device) if setup.provider.compiles else lock.shared(setup.device)

    def call(self, task: Task[Reply], need: Need = Need.ANY) -> Reply:
        """Run a task on the pair's target."""
        with self.claim():
            return self.pool.call(task, self.folder, self.timeout_s, self.log, self.pair.setup.target, need)

    def call_on_cpu(self, task: Task[Reply]) -> Reply:
        """Run a task that needs no device."""
        with nullcontext() if self.pool.lock.is_held() else self.pool.lock.shared():
            return self.pool.call(task, self.folder, self.timeout_s, self.log)

    @contextmanager
    def own_worker(self, request: SessionRequest, need: Need) -> Iterator[Call]:
        """Lend one worker, which keeps its session from task to task. The caller claims the device."""
        with self.pool.worker(request.target, need, self.pair.setup.provider.variables(request)) as worker:
            yield lambda task: worker.call(task, self.folder, self.timeout_s)


@contextmanager
def open_pair_session(pool: Pool, pair: Pair, settings: Settings) -> Iterator[PairSession]:
    """Open a session whose folder is deleted after the block."""
    with pool.folder() as folder:
        yield PairSession(pool, pair, settings, folder)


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

    def open(self, pair: Pair) -> AbstractContextManager[PairSession]:
        """Open a session for one of the pairs."""
        return open_pair_session(self.pool, pair, self.settings)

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
        some = f" ({', '.join(names[:5])}{', ...' if len(names) > 5 else ''})" if names else ""
        raise UserError(f"{len(names) or 'no'} {what} match{some}. Pick exactly one with -k and -e.")
