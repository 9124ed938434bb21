"""`modeltests run`: plan, validate, time and report."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from modeltests.common.codec import digest
from modeltests.common.errors import UserError
from modeltests.common.files import sha256
from modeltests.policy.decide import SHIPPED, Policy
from modeltests.results import journal
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Result, Run, Shard
from modeltests.runner.case_run import CaseRunner
from modeltests.runner.executor import Crew, local_executors
from modeltests.runner.machine import Setup
from modeltests.runner.outcomes import ResumeCache
from modeltests.runner.plan import Pair, Planner
from modeltests.runner.processes.launcher import Interpreter
from modeltests.runner.processes.locks import DeviceLock
from modeltests.runner.processes.pool import Pool, open_janitor, open_pool
from modeltests.runner.processes.variables import search_paths
from modeltests.runner.scheduler import Team
from modeltests.runner.settings import Settings
from modeltests.runner.supply import Supply
from modeltests.suites.shards import Part
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace
from modeltests.workflows.run.baseline import BaselineGate
from modeltests.workflows.run.baseline_setup import expected_results, recorded_interpreter, spreads_for
from modeltests.workflows.run.collector import Collector, Command, planned
from modeltests.workflows.run.recording import recording, superseding
from modeltests.workflows.workspace import chosen_suites, open_workspace


def run_suites(
    specs: Sequence[str], settings: Settings, folder: ResultFolder, command: Command, run: Run, *, quiet: bool = False
) -> None:
    """Fill `run` and the folder.

    Bad usage leaves the folder as it was. Any later error leaves a record of an incomplete run in it.
    """
    policy = settings.policy()
    with superseding(run, folder), open_workspace(settings) as stores, ExitStack() as stack:
        # The pool comes first, so that the runtime is imported while the suites are read.
        pool = None if settings.ray else stack.enter_context(open_pool(settings, stores.scratch))
        Runner(settings, policy, stores, chosen_suites(specs, settings, stores), folder, command, quiet).run(run, pool)


def read_baseline(settings: Settings, folder: ResultFolder) -> Run | None:
    """It refuses a run that would write over what it is judged or split by."""
    if settings.shard[1] > 1 and folder.path.resolve() in map(Path.resolve, settings.durations):
        raise UserError(f"{folder.path}: this shard would replace the durations that split it. Copy them elsewhere.")
    if settings.strict and not settings.baseline:
        raise UserError("--strict is about the comparison with a baseline. Name one with --baseline.")
    if settings.baseline and settings.baseline.resolve() == folder.path.resolve():
        raise UserError(f"{folder.path}: this run would replace its own baseline. Copy that elsewhere first.")
    return ResultFolder(settings.baseline).read() if settings.baseline else None


@dataclass(frozen=True)
class Runner:
    settings: Settings
    policy: Policy
    stores: Workspace
    suites: Sequence[Suite]
    folder: ResultFolder
    command: Command
    quiet: bool = False

    def run(self, run: Run, pool: Pool | None, references: Pool | None = None) -> dict[str, Pair]:
        """Returns the pair of each result, by its key.

        With no pool, it runs on Ray. `references` makes those of cases with no stored outputs.
        """
        settings, folder = self.settings, self.folder
        baseline, part = read_baseline(settings, folder), settings.part_of(self.suites)
        spreads = spreads_for(baseline, settings.database) if baseline else {}
        run.run.test_names, run.run.narrowed = settings.test_names, settings.leaves_cases_out
        run.run.rule_files = {
            "tolerances": list(map(str, settings.tolerances)),
            "skips": list(map(str, settings.skips)),
        }
        with folder.claimed():
            earlier = journal.read(folder.journal) if settings.resume else {}
            with recording(run, folder, keep=settings.resume), ExitStack() as stack:
                crews = self._crews(stack, pool, references)
                stations = [station for crew in crews for station in crew.stations]
                setups = [setup for crew in crews for setup in crew.setups]
                run.environments = {each.environment.id: each.environment for own in stations for each in own.setups}
                if pool and isinstance(pool.launcher, Interpreter) and not setups[0].environment.image:
                    run.run.python, run.run.search_paths = pool.launcher.name, search_paths(pool.launcher.environment())
                run.run.shard = _shard(settings, part, setups)
                judge = None
                if baseline:
                    base = expected_results(baseline, [setup.target for setup in setups], part, settings)
                    build = partial(recorded_interpreter, base, run, pool.launcher if pool else Interpreter())
                    judge = stack.enter_context(BaselineGate(base, settings, spreads, build))
                teams = [self._team(crew, part, pool.lock if pool else DeviceLock(), earlier, judge) for crew in crews]
                pairs = self._collect(teams, setups, run)
                run.baseline = judge.finish(run, pairs, stations) if judge else None
                run.run.complete, run.run.problem = True, None
        return pairs

    def _crews(self, stack: ExitStack, pool: Pool | None, references: Pool | None) -> list[Crew]:
        if pool:
            stations = local_executors(stack, pool, self.settings, references)
            return [Crew(stations, stations[0].setups)]
        os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_AUTO_CONNECT": "0"}  # read as Ray is imported
        from modeltests.runner.ray.cluster import ray_crews

        stack.enter_context(open_janitor(self.stores.scratch))
        return ray_crews(stack, self.settings, self.stores.scratch)

    def _team(
        self, crew: Crew, part: Part, lock: DeviceLock, earlier: dict[str, Result], judge: BaselineGate | None
    ) -> Team:
        environments = {setup.environment.id for station in crew.stations for setup in station.setups}
        runner = CaseRunner(self.settings, ResumeCache(earlier, environments), lock)
        side_by_side = sum(station.jobs for station in crew.stations) > 1
        planner = Planner(crew.setups, self.policy, self.settings)
        supply = Supply(planner, part, runner, side_by_side=side_by_side)
        return Team(crew.stations, supply, runner, judge.before_deleting if judge else None)

    def _collect(self, teams: Sequence[Team], setups: Sequence[Setup], run: Run) -> dict[str, Pair]:
        collector = Collector(self.settings, self.folder, self.command, quiet=self.quiet)
        try:
            collector.collect(teams)
        finally:
            run.run.planned, run.run.reused = planned(teams), collector.reused
            run.results = collector.in_order(self.suites, setups)
        return collector.pairs


def _shard(settings: Settings, part: Part, setups: Sequence[Setup]) -> Shard:
    """Parts of one run agree on which results there are, and on how each is judged."""
    pairs = [sorted(part.owners.items()), sorted({setup.target.name for setup in setups}), sorted(settings.patterns)]
    files = [sha256(path) for path in (*SHIPPED, *settings.tolerances, *settings.skips) if path.is_file()]
    choices = settings.alike_in_all_shards()
    split = digest([settings.shard[1], pairs, files, choices, list(map(str, settings.options))])[:16]
    return Shard(*settings.shard, split, settings.filtered)
