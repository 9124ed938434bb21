"""`modeltests qualify`: run a suite on two builds, and say go or no-go."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from modeltests.history.comparison import Measured, compare_runs
from modeltests.reports.files import publish
from modeltests.reports.wording import describe
from modeltests.results.changes import Comparison
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Run
from modeltests.runner.duel import Contender
from modeltests.runner.launcher import Launcher
from modeltests.runner.plan import Pair
from modeltests.runner.pool import Pool, open_pool
from modeltests.runner.settings import RERUN_FOLDER, Settings
from modeltests.suites.case import Suite
from modeltests.workflows.builds import launcher_for
from modeltests.workflows.collector import Command
from modeltests.workflows.remeasure import duel
from modeltests.workflows.run import Runner
from modeltests.workflows.workspace import chosen_suites, open_stores

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Qualification:
    base: Run
    new: Run
    comparison: Comparison


def qualify(
    specs: Sequence[str],
    builds: tuple[str, str],
    settings: Settings,
    output: Path,
    program: list[str],
    min_effect: float | None,
    *,
    quiet: bool = False,
) -> Qualification:
    """The two runs go to `base` and `new` in `output`."""
    policy = settings.policy()
    with open_stores(settings) as stores, ExitStack() as stack:
        suites = [_with_files(suite) for suite in chosen_suites(specs, settings, stores)]
        cases = [case for suite in suites for case in suite.cases]
        launchers = [launcher_for(build, settings, stores, cases) for build in builds]
        pools = [stack.enter_context(open_pool(settings, stores.scratch, launcher)) for launcher in launchers]
        runs, folders, pairs = (
            [Run(), Run()],
            [ResultFolder(output / side) for side in ("base", "new")],
            list[dict[str, Pair]](),
        )
        for pool, run, folder in zip(pools, runs, folders, strict=True):
            if not quiet:
                log.info("Checking %s", pool.launcher.name)
            # What holds for the base holds for the new build too: one that has lost a target must not go unnoticed.
            targets = settings.targets or list(
                dict.fromkeys(pair.setup.target for each in pairs for pair in each.values())
            )
            command = _command(program, launchers[0], pool.launcher, output)
            runner = Runner(
                replace(settings, timed=False, targets=targets, resume=False),
                policy,
                stores,
                suites,
                folder,
                command,
                quiet,
            )
            pairs.append(runner.run(run, pool, pools[0]))
        measured = _time(runs, pools, pairs, settings, min_effect, quiet) if settings.timed else {}
        for run, folder in zip(runs, folders, strict=True):
            publish(run, folder)
    return Qualification(runs[0], runs[1], compare_runs(runs[0], runs[1], describe, measured=measured))


def _with_files(suite: Suite) -> Suite:
    """Both builds need them, and a container has to be told of them before it starts."""
    return Suite(suite.spec, suite.obtain(suite.cases))


def _command(program: list[str], base: Launcher, own: Launcher, output: Path) -> Command:
    builds = ["--base", base.image or base.name, "--new", own.image or own.name]
    return lambda spec: [*program, "qualify", spec, *builds, "-o", str(output / RERUN_FOLDER)]


def _time(
    runs: list[Run],
    pools: list[Pool],
    pairs: list[dict[str, Pair]],
    settings: Settings,
    min_effect: float | None,
    quiet: bool,
) -> dict[str, Measured]:
    places = [{(r.source, r.label, r.target): n for n, r in enumerate(run.results) if r.passed} for run in runs]
    both, measured = [key for key in places[1] if key in places[0]], {}
    for number, key in enumerate(both, 1):
        results = [run.results[place[key]] for run, place in zip(runs, places, strict=True)]
        base, new = (
            Contender(pool, own[result.key].timed_as(settings.timing_mode))
            for pool, own, result in zip(pools, pairs, results, strict=True)
        )
        outcome = duel(base, new, settings, min_effect, len(both))
        measured[results[1].key] = outcome.measured
        for run, place, timing in zip(runs, places, outcome.timings, strict=False):
            run.results[place[key]] = replace(run.results[place[key]], timing=timing)
        if not quiet:
            log.info("[%d/%d] %s on %s: %s", number, len(both), key[1], key[2], outcome.measured.text)
    return measured
