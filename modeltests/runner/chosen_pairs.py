"""The pairs that a command such as `explain` or `record` names, to be taken one at a time."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from modeltests.common.errors import UserError
from modeltests.options.settings import Settings
from modeltests.runner import machine
from modeltests.runner.pair_session import PairSession, open_pair_session
from modeltests.runner.plan import Pair, Planner
from modeltests.runner.workspace import chosen_suites, open_workspace
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace
from modeltests.worker.parent.pool import Pool, open_pool


@dataclass(frozen=True)
class ChosenPairs:
    """The chosen pairs, and workers to give their tasks to."""

    settings: Settings
    stores: Workspace
    pool: Pool
    planner: Planner
    suites: list[Suite]

    def pairs(self) -> Iterator[Pair]:
        """Yield each pair, once its files are there."""
        suites = {suite.spec: suite for suite in self.suites}
        for pairs in self.planner.plan(self.suites):
            planned = self.planner.with_files(pairs, suites[pairs[0].spec].obtain([pairs[0].case])[0])
            yield from (pair for pair in planned if not pair.only_times)

    def only_pair(self) -> Pair:
        """Return the one chosen pair. Raises UserError if there are more or none."""
        listed = [pair for pairs in self.planner.plan(self.suites) for pair in pairs]
        require_one([f"{pair.case.id} on {pair.setup.target.name}" for pair in listed], "cases")
        return list(self.pairs())[-1]  # the last is the one at another size, if one was asked for

    def open(self, pair: Pair) -> AbstractContextManager[PairSession]:
        """Open a session for one of the pairs."""
        return open_pair_session(self.pool, pair, self.settings)


@contextmanager
def open_chosen_pairs(specs: Sequence[str], settings: Settings) -> Iterator[ChosenPairs]:
    """Open the suites, start workers and set up the targets."""
    settings.one_size()
    policy = settings.policy()
    with open_workspace(settings) as workspace:
        suites = settings.part_of(chosen_suites(specs, settings, workspace)).suites
        with open_pool(settings, workspace.scratch) as pool:
            setups = machine.set_up_all(pool, machine.survey(pool, settings.targets), settings)
            yield ChosenPairs(settings, workspace, pool, Planner(setups, policy, settings), suites)


def require_one(names: Sequence[str], what: str) -> None:
    """Raise UserError unless there is exactly one name. `what` says what they are, in the plural."""
    if len(names) != 1:
        some = f" ({', '.join(names[:5])}{', ...' if len(names) > 5 else ''})" if names else ""
        raise UserError(f"{len(names) or 'no'} {what} match{some}. Pick exactly one with -k and -e.")
