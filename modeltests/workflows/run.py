"""`modeltests run`: plan, validate, time and report."""

import logging
import os
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace

from tqdm import tqdm

from modeltests.common.errors import Interrupted, UserError, machine_error
from modeltests.common.signals import uninterrupted
from modeltests.common.text import printable, without_credentials
from modeltests.policy.decide import Policy
from modeltests.reports.files import publish
from modeltests.reports.wording import details
from modeltests.results import journal
from modeltests.results.evidence import Evidence
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Result, Run, now
from modeltests.runner import machine
from modeltests.runner.gate import Gate
from modeltests.runner.pair_run import Finished, Resources
from modeltests.runner.plan import Pair, Planner
from modeltests.runner.pool import Pool, open_pool
from modeltests.runner.schedule import execute
from modeltests.runner.settings import RERUN_VARIABLE, Settings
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
    with open_stores(settings) as stores:
        Runner(settings, policy, stores, chosen_suites(specs, settings, stores), folder, command, quiet).run(run)


def read_baseline(settings: Settings, folder: ResultFolder) -> Run | None:
    if settings.baseline and settings.baseline.resolve() == folder.path.resolve():
        raise UserError(f"{folder.path}: this run would replace its own baseline. Copy that elsewhere first.")
    return ResultFolder(settings.baseline).read() if settings.baseline else None


@contextmanager
def recording(run: Run, folder: ResultFolder, *, keep: bool) -> Iterator[None]:
    """Mark the folder as unfinished at once, so that no earlier pass can be taken for this run's."""
    folder.set_aside_foreign_files()
    if not keep:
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
        run.run.finished = now()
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

    def run(self, run: Run, *, pool: Pool | None = None, references: Pool | None = None) -> dict[str, Pair]:
        """Returns the pair of each result, by its key. `references` makes those of cases with no stored outputs."""
        settings, folder, cache = self.settings, self.folder, self.stores.cache
        baseline = read_baseline(settings, folder)
        run.run.test_names, run.run.narrowed = settings.test_names, settings.leaves_cases_out
        run.run.rule_files = {
            "tolerances": list(map(str, settings.tolerances)),
            "skips": list(map(str, settings.skips)),
        }
        with folder.claimed():
            earlier = journal.read(folder.journal) if settings.resume else {}
            with (
                recording(run, folder, keep=settings.resume),
                nullcontext(pool) if pool else open_pool(settings, self.stores.scratch) as own,
            ):
                setups = machine.set_up_all(own, settings)
                run.environments = {setup.environment.id: setup.environment for setup in setups}
                run.run.python = None if setups[0].environment.image else own.launcher.name
                resources = Resources(own, Gate(cache), cache, settings, earlier, references or own)
                pairs = self._execute(
                    Supply(Planner(setups, self.policy, settings), self.suites, resources), resources, run
                )
                run.baseline = against_baseline(baseline, run, pairs, resources) if baseline else None
                run.run.complete, run.run.problem = True, None
        return pairs

    def _execute(self, supply: Supply, resources: Resources, run: Run) -> dict[str, Pair]:
        settings, results, pairs = self.settings, list[Result](), dict[str, Pair]()
        evidence = Evidence(self.folder.path, settings.keep_outputs_bytes)

        def record(finished: Finished) -> None:
            pair, result = finished.pair, finished.result
            if result.failed:
                alone = settings.narrowed(result.case, pair.setup.target, pair.batch, result.frozen_rules)
                alone = replace(alone, cache=None) if RERUN_VARIABLE in os.environ else alone  # the host names it
                result = replace(result, reproduce=shlex.join([*self.command(pair.spec), *alone.arguments()]))
            if not finished.reused:
                result = _with_evidence(result, finished, evidence, resumed=settings.resume)
                journal.append(self.folder.journal, result, pair.setup.environment)
            results.append(replace(result, source=pair.spec))
            pairs[result.key] = pair
            run.run.reused += finished.reused
            progress = f"{result.label} on {result.target}: {result.status.value}"
            bar.total = supply.planned
            bar.set_postfix_str(printable(progress), refresh=False)
            bar.update()
            if bar.disable and not (self.quiet or finished.reused):
                log.info("[%d/%d] %s", len(results), supply.planned, progress)

        try:
            with tqdm(total=supply.planned, unit="result", disable=self.quiet or None, leave=False) as bar:
                execute(supply, resources, record)
        finally:
            run.run.planned = supply.planned
            run.results = sorted(results, key=lambda result: supply.order[str(result.source), result.case])
        return pairs


def _with_evidence(result: Result, finished: Finished, evidence: Evidence, *, resumed: bool) -> Result:
    if resumed:
        evidence.forget(result)
    if result.failed:
        result = replace(result, evidence=evidence.keep(result, finished.outputs))
        result = replace(result, log=evidence.write_log(result, f"{details(result)}\n\n{finished.log}"))
    if finished.outputs:
        shutil.rmtree(finished.outputs)
    return result
