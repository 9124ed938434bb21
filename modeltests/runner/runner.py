"""`modeltests run`: plan, validate, time and report."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from typing import Protocol

from modeltests.backends.targets import Target
from modeltests.builds.build import Build, Interpreter
from modeltests.builds.variables import search_paths
from modeltests.common.codec import digest
from modeltests.common.errors import UserError
from modeltests.common.files import sha256
from modeltests.options.settings import Settings
from modeltests.results import journal
from modeltests.results.changes import Comparison
from modeltests.results.folder import ResultFolder
from modeltests.results.run import Run, Shard
from modeltests.rules.decide import SHIPPED, Policy
from modeltests.runner.collector import Collector, Command
from modeltests.runner.executor import Executor, by_kind, local_executors
from modeltests.runner.fingerprints import our_code
from modeltests.runner.machine import Setup
from modeltests.runner.outcomes import Finished, ResumeCache
from modeltests.runner.output import recording, withdrawing_verdict
from modeltests.runner.plan import Pair
from modeltests.runner.scheduler import Scheduler
from modeltests.runner.sweeps import warn_of_unused
from modeltests.runner.workspace import chosen_suites, open_workspace
from modeltests.suites.shards import Part
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace
from modeltests.worker.parent.locks import DeviceLock
from modeltests.worker.parent.pool import Pool, open_janitor, open_pool


class Judge(Protocol):
    """Compares a run with its baseline."""

    def before_deleting(self, finished: Sequence[Finished], executors: Sequence[Executor]) -> None:
        """Make the last use of a streamed case's files."""

    def finish(self, run: Run, pairs: Mapping[str, Pair], executors: Sequence[Executor]) -> Comparison:
        """Give the verdict."""


OpenJudge = Callable[[Run, Sequence[Target], Part, Build], AbstractContextManager[Judge]]
ReadGate = Callable[[Settings], OpenJudge | None]  # reads the baseline that the settings name, if they name one


def run_suites(
    specs: Sequence[str],
    settings: Settings,
    folder: ResultFolder,
    command: Command,
    run: Run,
    *,
    quiet: bool = False,
    gate: ReadGate | None = None,
) -> None:
    """Run the suites, and fill `run` and the folder. `gate` compares the run with its baseline.

    An error leaves a record of an incomplete run in it, and loses none of its earlier results.
    """
    settings = apart_from(folder, settings)
    with withdrawing_verdict(run, folder), open_workspace(settings) as stores, ExitStack() as stack:
        policy = settings.policy()
        # The pool comes first, so that the runtime is imported while the suites are read.
        pool = None if settings.ray else stack.enter_context(open_pool(settings, stores.scratch))
        suites = chosen_suites(specs, settings, stores)
        open_judge = gate(settings) if gate else None
        Runner(settings, policy, stores, suites, folder, command, quiet, open_judge).run(run, pool)


def apart_from(folder: ResultFolder, settings: Settings) -> Settings:
    """Refuse a run that would write over what it is judged or split by. A whole run needs no durations from there."""
    own = {folder.path.resolve(), folder.earlier.path.resolve()}
    if settings.baseline and settings.baseline.resolve() in own:
        raise UserError(f"{folder.path}: this run would replace its own baseline. Copy that elsewhere first.")
    durations = [path for path in settings.durations if path.resolve() not in own]
    if settings.shard[1] > 1 and len(durations) < len(settings.durations):
        raise UserError(f"{folder.path}: this shard would replace the durations that split it. Copy them elsewhere.")
    return replace(settings, durations=durations)


def read_baseline(settings: Settings) -> Run | None:
    """Read the baseline, if there is one."""
    if settings.strict and not settings.baseline:
        raise UserError("--strict is about the comparison with a baseline. Name one with --baseline.")
    return ResultFolder(settings.baseline).read() if settings.baseline else None


@dataclass(frozen=True)
class Runner:
    """One run of suites that have been found, into one result folder."""

    settings: Settings
    policy: Policy
    stores: Workspace
    suites: Sequence[Suite]
    folder: ResultFolder
    command: Command
    quiet: bool = False
    open_judge: OpenJudge | None = None

    def run(self, run: Run, pool: Pool | None, references: Pool | None = None) -> dict[str, Pair]:
        """Fill `run` and the folder, and return the pair of each result by its key.

        With no pool, it runs on Ray. `references` makes those of cases with no stored outputs.
        """
        settings, folder = self.settings, self.folder
        part = settings.part_of(self.suites)
        run.run.test_names, run.run.narrowed = settings.test_names, settings.leaves_cases_out
        run.run.rule_files = {
            "tolerances": list(map(str, settings.tolerances)),
            "skips": list(map(str, settings.skips)),
        }
        with folder.claimed(), recording(run, folder, keep=True), ExitStack() as stack:
            if settings.resume:
                folder.restore_records()
            earlier = journal.read(folder.journal) if settings.resume else {}
            our_code()  # hashed now, while the workers are still starting
            executors = self._executors(stack, pool, references)
            setups = [setup for _, own in by_kind(executors) for setup in own]
            run.environments = {each.environment.id: each.environment for own in executors for each in own.setups}
            if pool and isinstance(pool.build, Interpreter) and not setups[0].environment.image:
                run.run.python, run.run.search_paths = pool.build.name, search_paths(pool.build.environment())
            run.run.shard = _shard(settings, part, setups)
            judge = None
            if self.open_judge:
                targets, build = [setup.target for setup in setups], pool.build if pool else Interpreter()
                judge = stack.enter_context(self.open_judge(run, targets, part, build))
            resumed, lock = ResumeCache(earlier, run.environments.values()), pool.lock if pool else DeviceLock()
            scheduler = Scheduler(executors, part, self.policy, settings, resumed, lock)
            collector = Collector(settings, folder, self.command, quiet=self.quiet)
            try:
                collector.collect(scheduler, judge.before_deleting if judge else None)
            finally:
                run.run.planned, run.run.reused = scheduler.planned, collector.reused
                run.results = collector.in_order(self.suites, setups)
                run.run.unused = _unused(self.suites, collector.pairs.values())
            warn_of_unused(settings, (pair.draws.dims for pair in collector.pairs.values()))
            run.baseline = judge.finish(run, collector.pairs, executors) if judge else None
            run.run.complete, run.run.problem = True, None
        return collector.pairs

    def _executors(self, stack: ExitStack, pool: Pool | None, references: Pool | None) -> Sequence[Executor]:
        if pool:
            return local_executors(stack, pool, self.settings, references)
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_AUTO_CONNECT="0")
        from modeltests.runner.ray.cluster import ray_executors  # Ray reads those as it is imported

        stack.enter_context(open_janitor(self.stores.scratch))
        return ray_executors(stack, self.settings, self.stores.scratch)


def _unused(suites: Sequence[Suite], pairs: Iterable[Pair]) -> list[str]:
    """List the files that look usable, less those that one case passed over and another read."""
    cases = [case for pair in pairs for case in (pair.case, pair.case.fp16) if case]
    used = {path for case in cases for path in case.data_sets}
    own = [
        path
        for case in cases
        for path in case.unread
        if path.parent in case.data_sets or used.isdisjoint((path, path.parent))
    ]
    return list(dict.fromkeys(map(str, [*(path for suite in suites for path in suite.unused), *own])))


def _shard(settings: Settings, part: Part, setups: Sequence[Setup]) -> Shard:
    """Describe this shard, with a hash of what all shards must agree on: the results, and how each is judged."""
    pairs = [sorted(part.owners.items()), sorted({setup.target.name for setup in setups}), sorted(settings.patterns)]
    files = [sha256(path) for path in (*SHIPPED, *settings.tolerances, *settings.skips) if path.is_file()]
    choices = settings.alike_in_all_shards()
    split = digest([settings.shard[1], pairs, files, choices, list(map(str, settings.options))])[:16]
    return Shard(*settings.shard, split, settings.filtered)
