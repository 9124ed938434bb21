"""`modeltests qualify`: run a suite on two builds, and say go or no-go."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from modeltests.backends.failures import TaskFailed
from modeltests.builds.build import Build
from modeltests.common.errors import Interrupted, UserError
from modeltests.gate.builds import open_pools, with_its_provider
from modeltests.gate.comparison import compare_runs
from modeltests.gate.failed_pairs import judge_failure
from modeltests.gate.interleaved import CPU_MIN_EFFECT, GPU_MIN_EFFECT, Contender, TimedPair, time_in_turns
from modeltests.gate.pairing import paired
from modeltests.options.settings import RERUN_FOLDER, Settings
from modeltests.reports.wording import describe
from modeltests.results.changes import Comparison
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Result, Status
from modeltests.results.run import Run
from modeltests.runner import machine
from modeltests.runner.collector import Command
from modeltests.runner.output import SIDES, publish, record_problem
from modeltests.runner.plan import Pair
from modeltests.runner.runner import Runner
from modeltests.runner.steps.references import OWN_REFERENCE
from modeltests.runner.workspace import chosen_suites, open_workspace
from modeltests.suites.suite import Suite
from modeltests.worker.parent.pool import Pool

log = logging.getLogger(__name__)

_Match = tuple[list[Result], list[Contender]]  # of one pair: the base's, then the new build's


@dataclass(frozen=True)
class Qualification:
    """The runs of the two builds, and the verdict on them."""

    base: Run
    new: Run
    comparison: Comparison


@dataclass
class _BuildRun:
    """The run of the suites on one build."""

    pool: Pool
    folder: ResultFolder
    run: Run = field(default_factory=Run)
    pairs: dict[str, Pair] = field(default_factory=dict)  # by the key of their result


def qualify(
    specs: Sequence[str],
    builds: tuple[str, str],
    settings: Settings,
    output: Path,
    program: list[str],
    min_effect: float | None,
    *,
    quiet: bool = False,
    wanted: Callable[[Result], bool] = lambda _: True,
) -> Qualification:
    """Run and compare both builds. The runs go to `base` and `new` in `output`. A `quiet` one profiles nothing.

    Only the results that are `wanted` are timed.
    """
    policy = settings.policy()
    with _without_resume(output), open_workspace(settings) as stores, ExitStack() as stack:
        suites = [_with_files(suite) for suite in chosen_suites(specs, settings, stores)]
        cases = [case for suite in suites for case in suite.cases]
        pools = open_pools(stack, builds, settings, stores, cases)
        base, new = (_BuildRun(pool, ResultFolder(output / name)) for pool, name in zip(pools, SIDES, strict=True))
        if base.pool.build.spec == new.pool.build.spec:
            log.warning("--base and --new are both %s, so a go says nothing of any other build", builds[0])
        machine.survey(new.pool, settings.targets)  # a new build that cannot start is refused before the base is run
        for pool in (new.pool, base.pool):
            if pool.build.plugin:
                settings = replace(settings, targets=with_its_provider(pool, settings.targets))
        for side in (base, new):
            build = side.pool.build
            if not quiet:
                log.info("Checking %s", build.plugin or build.name)
            # What holds for the base holds for the new build too: one that has lost a target must not go unnoticed.
            targets = settings.targets or list(dict.fromkeys(pair.setup.target for pair in base.pairs.values()))
            untimed = replace(settings, timed=False, targets=targets, resume=False, strict=False)
            untimed = replace(untimed, timed_later=settings.timed)
            if all(pool.build.plugin for pool in pools):
                untimed = replace(untimed, plugins=[])
            command = _command(program, base.pool.build, build, output)
            runner = Runner(untimed, policy, stores, suites, side.folder, command, quiet)
            side.pairs = runner.run(side.run, side.pool, base.pool)
        new.run.results = [replace(each, reference_from_base=_is_from_base(each)) for each in new.run.results]
        matches = list(_matches(base, new))
        judged = {after.key: judge_failure(before, after, both, settings) for (before, after), both in matches}
        matches = [(results, both) for results, both in matches if wanted(results[1])]
        timed = _time(matches, settings, min_effect, quiet=quiet) if settings.timed else []
        for index, run in enumerate((base.run, new.run)):
            timings = {results[index].key: each.timings[index] for results, each in timed if each.timings}
            run.results = [replace(result, timing=timings.get(result.key)) for result in run.results]
        known = {key: change for key, change in judged.items() if change}
        measured = {after.key: each.measured for (_, after), each in timed}
        found = compare_runs(base.run, new.run, describe, min_effect, measured, statuses=known, strict=settings.strict)
        for index, side in enumerate((base, new)):  # only now, or a base that failed would make the new build "fixed"
            failures = {results[index].key: each.failures.get(index) for results, each in timed}
            side.run.results = [_after_timing(result, failures.get(result.key)) for result in side.run.results]
            publish(side.run, side.folder)
    return Qualification(base.run, new.run, found)


@contextmanager
def _without_resume(output: Path) -> Iterator[None]:
    """Reword an interruption, in the report that it cut short too. A run's advice is --resume, which is refused."""
    try:
        yield
    except Interrupted as stop:
        usual, stop.args = str(stop), ("interrupted; run the same command again",)
        for folder in (ResultFolder(output / side) for side in SIDES):
            with suppress(UserError):  # it has no results yet
                if (run := folder.read()).run.problem == usual:
                    record_problem(run, folder, stop)
        raise


def _is_from_base(result: Result) -> bool:
    return result.reference not in (None, "stored") and OWN_REFERENCE not in result.warnings


def _matches(base: _BuildRun, new: _BuildRun) -> Iterator[_Match]:
    for old, now in paired(base.run, new.run):
        if old and now:
            sides = [Contender(base.pool, base.pairs[old.result.key]), Contender(new.pool, new.pairs[now.result.key])]
            yield [old.result, now.result], sides


def _with_files(suite: Suite) -> Suite:
    """Obtain all of a suite's files now. Both builds need them, and a container must be told of them to start."""
    return Suite(suite.spec, suite.obtain(suite.cases))


def _command(program: list[str], base: Build, own: Build, output: Path) -> Command:
    builds = ["--base", base.spec, "--new", own.spec]
    return lambda spec: [*program, "qualify", spec, *builds, "-o", str(output / RERUN_FOLDER)]


def _time(
    matches: list[_Match], settings: Settings, min_effect: float | None, *, quiet: bool
) -> list[tuple[list[Result], TimedPair]]:
    """Time the pairs that passed on both builds."""
    both = [(results, contenders) for results, contenders in matches if all(result.passed for result in results)]
    timed = []
    for number, (results, contenders) in enumerate(both, 1):
        base, new = contenders
        least = min_effect or (GPU_MIN_EFFECT if new.pair.setup.on_gpu else CPU_MIN_EFFECT)
        timed.append((results, outcome := time_in_turns(base, new, settings, least, len(both), profile=not quiet)))
        if not quiet:
            name = f"{results[1].label} on {results[1].target}"
            log.info("[%d/%d] %s: %s", number, len(both), name, outcome.measured.text)
    return timed


def _after_timing(result: Result, failure: TaskFailed | None) -> Result:
    """Take a pass back if its timing failed, or if it stands for nothing but a timing that was not made."""
    if failure:
        return replace(result, status=failure.status, message=f"while it was timed: {failure}")
    if result.only_times and result.passed and not result.timing:
        return replace(result, status=Status.SKIPPED, message="it was not timed on both builds")
    return result
