"""`modeltests run`: plan, validate, time and report."""

import logging
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from tqdm import tqdm

from modeltests.common.errors import Interrupted, UserError, machine_error
from modeltests.common.signals import uninterrupted
from modeltests.common.text import printable, without_credentials
from modeltests.reports.files import publish
from modeltests.reports.wording import details
from modeltests.results import journal
from modeltests.results.evidence import Evidence
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Result, Run, now
from modeltests.runner import machine
from modeltests.runner.gate import Gate
from modeltests.runner.pair_run import Finished, Resources
from modeltests.runner.plan import Planner
from modeltests.runner.pool import open_pool
from modeltests.runner.schedule import execute
from modeltests.runner.settings import Settings
from modeltests.runner.supply import Supply
from modeltests.workflows.workspace import chosen_suites, open_stores

log = logging.getLogger(__name__)


def run_suites(
    specs: Sequence[str],
    settings: Settings,
    folder: ResultFolder,
    command: Callable[[str], list[str]],
    run: Run,
    *,
    quiet: bool = False,
) -> None:
    """Fill `run` and the folder. `command` gives the start of a command line that runs a suite again.

    Bad usage leaves the folder as it was. Any later error leaves a record of an incomplete run in it.
    """
    policy, run.run.test_names = settings.policy(), settings.test_names
    run.run.rule_files, run.run.narrowed = (
        list(map(str, settings.tolerances + settings.skips)),
        settings.leaves_cases_out,
    )
    with open_stores(settings) as stores:
        suites = chosen_suites(specs, settings, stores)
        with folder.claimed():
            earlier = journal.read(folder.journal) if settings.resume else {}
            with (
                recording(run, folder, keep=settings.resume),
                open_pool(settings, stores.scratch) as pool,
            ):
                setups = machine.set_up_all(pool, settings)
                run.environments = {setup.environment.id: setup.environment for setup in setups}
                resources = Resources(pool, Gate(stores.cache), stores.cache, settings, earlier)
                supply = Supply(Planner(setups, policy, settings), suites, resources)
                _execute(supply, resources, folder, command, run, quiet)
                run.run.complete, run.run.problem = True, None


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


def _execute(
    supply: Supply,
    resources: Resources,
    folder: ResultFolder,
    command: Callable[[str], list[str]],
    run: Run,
    quiet: bool,
) -> None:
    settings, results = resources.settings, list[Result]()
    evidence = Evidence(folder.path, settings.keep_outputs_bytes)

    def record(finished: Finished) -> None:
        pair, result = finished.pair, finished.result
        if result.failed:
            alone = settings.narrowed(result.case, pair.setup.target, pair.batch, result.frozen_rules)
            result = replace(result, reproduce=shlex.join([*command(pair.spec), *alone.arguments()]))
        if not finished.reused:
            result = _with_evidence(result, finished, evidence, resumed=settings.resume)
            journal.append(folder.journal, result, pair.setup.environment)
        results.append(replace(result, source=pair.spec))
        run.run.reused += finished.reused
        progress = f"{result.label} on {result.target}: {result.status.value}"
        bar.total = supply.planned
        bar.set_postfix_str(printable(progress), refresh=False)
        bar.update()
        if bar.disable and not (quiet or finished.reused):
            log.info("[%d/%d] %s", len(results), supply.planned, progress)

    try:
        with tqdm(total=supply.planned, unit="result", disable=quiet or None, leave=False) as bar:
            execute(supply, resources, record)
    finally:
        run.run.planned = supply.planned
        run.results = sorted(results, key=lambda result: supply.order[str(result.source), result.case])


def _with_evidence(result: Result, finished: Finished, evidence: Evidence, *, resumed: bool) -> Result:
    if resumed:
        evidence.forget(result)
    if result.failed:
        result = replace(result, evidence=evidence.keep(result, finished.outputs))
        result = replace(result, log=evidence.write_log(result, f"{details(result)}\n\n{finished.log}"))
    if finished.outputs:
        shutil.rmtree(finished.outputs)
    return result
