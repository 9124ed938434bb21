"""`modeltests run`: plan, validate, time and report."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from tqdm import tqdm

from modeltests.common.errors import Interrupted, MachineError, UserError, machine_error
from modeltests.common.signals import uninterrupted
from modeltests.common.text import printable, without_credentials
from modeltests.policy.decide import Policy
from modeltests.reports.files import publish
from modeltests.reports.wording import details
from modeltests.results import journal
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Result, Run, now
from modeltests.runner import machine
from modeltests.runner.gate import Gate
from modeltests.runner.pair_run import Finished, Resources
from modeltests.runner.plan import Plan, Planner, check_suite_options
from modeltests.runner.pool import Pool, open_pool
from modeltests.runner.schedule import execute
from modeltests.runner.settings import Settings
from modeltests.suites.catalogue import open_suites
from modeltests.workflows.workspace import open_stores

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
    policy = Policy([*settings.tolerances, *settings.skips])
    with open_stores(settings) as stores:
        suites = open_suites(specs, settings.patterns, stores)
        check_suite_options(suites)
        with folder.claimed():
            earlier = journal.read(folder.journal) if settings.resume else {}
            with (
                recording(run, folder, keep=settings.resume),
                open_pool(settings, stores.scratch) as pool,
            ):
                planner = Planner(_set_up(pool, settings), policy, settings)
                plan = planner.with_files(planner.plan(suites), suites)
                resources = Resources(pool, Gate(stores.cache), stores.cache, settings, earlier)
                _execute(plan, resources, folder, command, run, quiet)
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


def _set_up(pool: Pool, settings: Settings) -> list[machine.Setup]:
    facts = machine.survey(pool, settings.targets)
    targets = settings.targets or machine.default_targets(facts, machine.has_gpu(facts))
    if settings.measure_timing_cache and not any(target.builds_engines for target in targets):
        raise MachineError("--measure-timing-cache needs TensorRT and a GPU. 'modeltests doctor' says what is missing.")
    return [machine.set_up(pool, facts, target, settings) for target in targets]


def _execute(
    plan: Plan,
    resources: Resources,
    folder: ResultFolder,
    command: Callable[[str], list[str]],
    run: Run,
    quiet: bool,
) -> None:
    pairs = [pair for case in plan for pair in case]
    order = {id(pair): position for position, pair in enumerate(pairs)}
    results: dict[int, Result] = {}
    run.run.planned = len(pairs)
    run.environments = {pair.setup.environment.id: pair.setup.environment for case in plan[:1] for pair in case}

    def record(finished: Finished) -> None:
        pair, result = finished.pair, finished.result
        if result.failed:
            again = resources.settings.reproduce(command(pair.spec), result.case, pair.setup.target, pair.batch)
            result = replace(result, reproduce=again)
        if result.failed and not finished.reused:
            result = replace(result, log=folder.write_log(result, f"{details(result)}\n\n{finished.log}"))
        if not finished.reused:
            journal.append(folder.journal, result, pair.setup.environment)
        results[order[id(pair)]] = result
        run.run.reused += finished.reused
        progress = f"{result.label} on {result.target}: {result.status.value}"
        bar.set_postfix_str(printable(progress), refresh=False)
        bar.update()
        if bar.disable and not (quiet or finished.reused):
            log.info("[%d/%d] %s", len(results), len(pairs), progress)

    try:
        with tqdm(total=len(pairs), unit="result", disable=quiet or None, leave=False) as bar:
            execute(plan, resources, record)
    finally:
        run.results = [results[position] for position in sorted(results)]
