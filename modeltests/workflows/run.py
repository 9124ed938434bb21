"""`modeltests run`: plan, validate, time and report."""

import logging
import os
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from tqdm import tqdm

from modeltests.common.codec import digest
from modeltests.common.errors import Interrupted, UserError, machine_error
from modeltests.common.signals import uninterrupted
from modeltests.common.text import printable, without_credentials
from modeltests.policy.decide import Policy
from modeltests.reports.files import publish
from modeltests.reports.wording import details
from modeltests.results import journal
from modeltests.results.evidence import Evidence
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Result, Run, Shard, now
from modeltests.runner.case_run import CaseRunner
from modeltests.runner.gate import Gate
from modeltests.runner.machine import Setup
from modeltests.runner.outcomes import Earlier, Finished
from modeltests.runner.plan import Pair, Planner
from modeltests.runner.pool import Pool, open_janitor, open_pool
from modeltests.runner.schedule import Team, execute
from modeltests.runner.settings import RERUN_VARIABLE, Settings
from modeltests.runner.shards import Part
from modeltests.runner.station import Crew, local_stations
from modeltests.runner.supply import Supply
from modeltests.suites.case import Stores, Suite
from modeltests.workflows.baseline import against_baseline
from modeltests.workflows.workspace import chosen_suites, open_stores

log = logging.getLogger(__name__)

Command = Callable[[str], list[str]]  # gives the start of a command line that runs a suite again


def run_suites(
    specs: Sequence[str], settings: Settings, folder: ResultFolder, command: Command, run: Run, *, quiet: bool = False
) -> None:
    """Fill `run` and the folder.

    Bad usage leaves the folder as it was. Any later error leaves a record of an incomplete run in it.
    """
    policy = settings.policy()
    with open_stores(settings) as stores, ExitStack() as stack:
        # The pool comes first, so that the runtime is imported while the suites are read.
        pool = None if settings.ray else stack.enter_context(open_pool(settings, stores.scratch))
        Runner(settings, policy, stores, chosen_suites(specs, settings, stores), folder, command, quiet).run(run, pool)


def read_baseline(settings: Settings, folder: ResultFolder) -> Run | None:
    if settings.baseline and settings.baseline.resolve() == folder.path.resolve():
        raise UserError(f"{folder.path}: this run would replace its own baseline. Copy that elsewhere first.")
    return ResultFolder(settings.baseline).read() if settings.baseline else None


@contextmanager
def recording(run: Run, folder: ResultFolder, *, keep: bool) -> Iterator[None]:
    """Mark the folder as unfinished at once, so that no earlier pass can be taken for this run's."""
    folder.set_aside_foreign_files()
    if keep:
        folder.tidy()
    else:
        folder.clear()
    publish(run, folder)
    try:
        yield
    except (UserError, Interrupted, OSError) as error:
        run.run.complete = False
        run.run.problem = without_credentials(str(machine_error(error) if isinstance(error, OSError) else error))
        with uninterrupted(), suppress(OSError):
            publish(run, folder)
        raise
    with uninterrupted():
        run.run.finished = run.run.finished or now()
        publish(run, folder)


@dataclass(frozen=True)
class Runner:
    settings: Settings
    policy: Policy
    stores: Stores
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
                run.run.python = pool.launcher.name if pool and not setups[0].environment.image else None
                run.run.shard = _shard(settings, part.split, setups)
                teams = [self._team(crew, part, pool.gate if pool else Gate(), earlier) for crew in crews]
                pairs = self._execute(teams, setups, run)
                run.baseline = against_baseline(baseline, run, pairs, stations, settings) if baseline else None
                run.run.complete, run.run.problem = True, None
        return pairs

    def _crews(self, stack: ExitStack, pool: Pool | None, references: Pool | None) -> list[Crew]:
        if pool:
            stations = local_stations(stack, pool, self.settings, references)
            return [Crew(stations, stations[0].setups)]
        os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_AUTO_CONNECT": "0"}  # read as Ray is imported
        from modeltests.runner.fleet.cluster import ray_crews

        stack.enter_context(open_janitor(self.stores.scratch))
        return ray_crews(stack, self.settings, self.stores.scratch)

    def _team(self, crew: Crew, part: Part, gate: Gate, earlier: dict[str, Result]) -> Team:
        environments = {setup.environment.id for station in crew.stations for setup in station.setups}
        runner = CaseRunner(self.settings, Earlier(earlier, environments), gate)
        side_by_side = sum(station.jobs for station in crew.stations) > 1
        planner = Planner(crew.setups, self.policy, self.settings)
        return Team(crew.stations, Supply(planner, part, runner, side_by_side=side_by_side), runner)

    def _execute(self, teams: Sequence[Team], setups: Sequence[Setup], run: Run) -> dict[str, Pair]:
        settings, results, pairs = self.settings, list[Result](), dict[str, Pair]()
        evidence = Evidence(self.folder.path, settings.keep_outputs_bytes)

        def planned() -> int:
            return sum(team.supply.planned for team in teams)

        def record(finished: Finished) -> None:
            pair, result = finished.pair, finished.result
            if result.failed:
                alone = settings.narrowed(result.case, pair.setup.target, pair.batch, result.frozen_rules)
                alone = replace(alone, cache=None) if RERUN_VARIABLE in os.environ else alone  # the host names it
                result = replace(result, reproduce=shlex.join([*self.command(pair.spec), *alone.arguments()]))
            if not finished.reused:
                result = _with_evidence(result, finished, evidence, resumed=settings.resume)
                journal.append(self.folder.journal, result, pair.setup.environment)
            results.append(result if result.source == pair.spec else replace(result, source=pair.spec))
            pairs[result.key] = pair
            run.run.reused += finished.reused
            progress = f"{result.label} on {result.target}: {result.status.value}"
            if not bar.disable:
                bar.total = planned()
                bar.set_postfix_str(printable(progress), refresh=False)
                bar.update()
            elif not (self.quiet or finished.reused):
                log.info("[%d/%d] %s", len(results), planned(), progress)

        try:
            with tqdm(total=planned(), unit="result", disable=self.quiet or None, leave=False) as bar:
                execute(teams, record)
        finally:
            run.run.planned = planned()
            run.results = self._in_order(results, setups)
        return pairs

    def _in_order(self, results: list[Result], setups: Sequence[Setup]) -> list[Result]:
        """That of the plan, whichever finished first."""
        listed = ((suite.spec, case.id) for suite in self.suites for case in suite.cases)
        cases = {name: position for position, name in enumerate(listed)}
        targets, batches = [setup.target.name for setup in setups], [None, *self.settings.batch_sizes]
        gpus = {setup.environment.id: setup.environment.gpu or "" for setup in setups}

        def position(each: Result) -> tuple[int, int, int, str]:
            batch, target = batches.index(each.variant.get("batch")), targets.index(each.target)
            return cases[str(each.source), each.case], batch, target, gpus.get(each.environment, "")

        return sorted(results, key=position)


def _shard(settings: Settings, split: str, setups: Sequence[Setup]) -> Shard:
    """Parts of one run agree on all that decides which results there are."""
    targets = sorted({setup.target.name for setup in setups})
    whole = digest([split, targets, sorted(settings.patterns), settings.batch_sizes, settings.timed])[:16]
    return Shard(*settings.shard, whole, replace(settings, shard=(1, 1)).leaves_cases_out)


def _with_evidence(result: Result, finished: Finished, evidence: Evidence, *, resumed: bool) -> Result:
    if resumed:
        evidence.forget(result)
    if result.failed:
        result = replace(result, evidence=evidence.keep(result, finished.outputs))
        result = replace(result, log=evidence.write_log(result, f"{details(result)}\n\n{finished.log}"))
    if finished.outputs:
        shutil.rmtree(finished.outputs)
    return result
