"""`run --baseline`: compare a run with an earlier one, and measure again whatever that does not clear."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial

from modeltests.backends.targets import Target
from modeltests.builds.build import Build
from modeltests.common.errors import MachineError
from modeltests.gate.baseline_setup import expected_results, recorded_interpreter, spreads_for
from modeltests.gate.comparison import compare_runs
from modeltests.gate.interleaved import Contender, time_in_turns
from modeltests.gate.latency import (
    LatencyVerdict,
    TimingPair,
    by_target,
    judge_mean,
    options_of,
    same_work,
    timing_pairs,
)
from modeltests.gate.pairing import RecordedResult, passed_in_both
from modeltests.gate.repeated_timing import judge_repeats
from modeltests.gate.statuses import same_answers
from modeltests.options.settings import Settings
from modeltests.reports.wording import describe
from modeltests.results.changes import NOT_CHECKED, Comparison, Effect
from modeltests.results.ratios import MIN_EFFECT
from modeltests.results.records import Environment
from modeltests.results.run import Run
from modeltests.runner import machine
from modeltests.runner.executor import Executor, ExecutorLost, LocalExecutor, placed
from modeltests.runner.outcomes import Finished, blank_result
from modeltests.runner.plan import Pair
from modeltests.runner.runner import OpenJudge, read_baseline
from modeltests.suites.shards import Part
from modeltests.worker.parent.pool import Pool, open_pool

log = logging.getLogger(__name__)

BaseBuild = Callable[[Environment], Build | None]  # gives the baseline's build as it was recorded, if it can


class BaselineGate(ExitStack):
    """Judges a run against a baseline. Closing it ends the workers of the baseline's build."""

    def __init__(self, base: Run, settings: Settings, spreads: Mapping[str, float], base_build: BaseBuild) -> None:
        """Set up the gate. `base` holds only the results that this run should have too."""
        super().__init__()
        self._base, self._settings, self._spreads, self._base_build = base, settings, spreads, base_build
        self._min_effect = settings.min_effect or MIN_EFFECT
        self._comparisons = max(1, sum(1 for result in base.results if result.timing))
        self._measured: dict[str, LatencyVerdict] = {}
        self._pools: dict[tuple[str, str], tuple[Pool, machine.Setup] | None] = {}  # by environment and target
        self._so_far, self._one_at_a_time = Run(), threading.Lock()  # of a run that is streamed

    def before_deleting(self, finished: Sequence[Finished], executors: Sequence[Executor]) -> None:
        """Measure a streamed case again, if it needs that, while its files are still there."""
        with self._one_at_a_time:
            self._so_far.environments |= {each.result.environment: each.pair.setup.environment for each in finished}
            self._so_far.results += [each.result for each in finished]
            self._settle(self._so_far, {each.result.key: each.pair for each in finished}, executors)

    def finish(self, run: Run, pairs: Mapping[str, Pair], executors: Sequence[Executor]) -> Comparison:
        """Give the verdict. What cannot be measured again stays as its first timing has it."""
        self._settle(run, pairs, executors)
        least, strict = self._min_effect, self._settings.strict
        return compare_runs(self._base, run, describe, least, self._measured, spreads=self._spreads, strict=strict)

    def _settle(self, run: Run, pairs: Mapping[str, Pair], executors: Sequence[Executor]) -> None:
        """Measure again each of `pairs` that its own timing, or its target's mean, does not clear."""
        both = [(old, now) for old, now in same_answers(passed_in_both(self._base, run)) if now.result.timing]
        timings, groups = timing_pairs(both, self._spreads), by_target(both)
        first = {key: each.judge(self._comparisons, self._min_effect) for key, each in timings.items()}
        for group in groups:
            seen = [first[now.result.key] for _, now in group if now.result.key in first]
            broad = len(seen) > 1 and not judge_mean(seen, len(groups), self._min_effect).cleared
            for old, now in group:
                key = now.result.key
                cleared, pair = key in first and first[key].cleared, pairs.get(key)
                if (cleared and not broad) or key in self._measured or not (pair and pair.case.model.exists()):
                    continue
                if again := self._again(old, now, pair, timings.get(key), executors):
                    self._measured[key] = _keep_slowdown(first.get(key), again, self._min_effect)

    def _again(
        self,
        old: RecordedResult,
        now: RecordedResult,
        pair: Pair,
        first: TimingPair | None,
        executors: Sequence[Executor],
    ) -> LatencyVerdict | None:
        """Measure one pair again. With no `first`, its timings cannot be compared, so only two builds can be."""
        name = f"{now.result.label} on {now.result.target}"
        if options_of(old.result) != options_of(now.result):  # the base would run with this run's options
            return None
        for executor in (each for each in executors if any(_alike(own, pair) for own in each.setups)):
            here, own = placed(pair, executor), executor.pool if isinstance(executor, LocalExecutor) else None
            if own and (base := self._pool(old.environment, here, own)):
                log.info("%s is not cleared yet, so it is measured again beside the baseline's build", name)
                with_its_plugin = replace(here, setup=replace(here.setup, plugin=base[1].plugin))
                sides = Contender(base[0], with_its_plugin), Contender(own, here)
                found = time_in_turns(*sides, self._settings, self._min_effect, self._comparisons).measured
                if found.kind != NOT_CHECKED:  # two builds that agree do not clear a change to the model itself
                    return found if first or found.effect == Effect.WORSE or same_work(old.result, now.result) else None
                log.warning("%s: %s", name, found.text)
            if not first:
                break
            log.info("%s is not cleared yet, so it is measured again", name)
            jobs = [(here, blank_result(here, now.result.content or "", self._settings))] * self._settings.max_rounds
            with suppress(ExecutorLost), closing(executor.run(jobs, 0)) as repeats:
                results = (finished.result for finished in repeats)
                return judge_repeats(first, results, len(jobs), self._min_effect, self._comparisons)
        return None

    def _pool(self, recorded_as: Environment, pair: Pair, own: Pool) -> tuple[Pool, machine.Setup] | None:
        """Start the baseline's build, if it is at hand and still is what the baseline recorded."""
        target = pair.setup.target
        if (key := (recorded_as.id, target.name)) not in self._pools:
            self._pools[key] = None
            if build := self._base_build(recorded_as):
                with suppress(MachineError):
                    pool = self.enter_context(open_pool(self._settings, own.scratch, build, own.lock, own.gpu))
                    found = machine.set_up(pool, machine.survey(pool, [target]), target, self._settings)
                    pool.retire_idle()  # the probe's worker would stay on the GPU
                    if _build_of(found.environment) == _build_of(recorded_as):
                        self._pools[key] = pool, found
                if not self._pools[key]:
                    log.warning("%s no longer holds the baseline's build for %s", build.name, target.name)
        return self._pools[key]


def read_gate(settings: Settings) -> OpenJudge | None:
    """Read the baseline of a run and its history, and return what opens the gate once the targets are known."""
    if not (baseline := read_baseline(settings)):
        return None
    spreads = spreads_for(baseline, settings.database)

    def open_gate(run: Run, targets: Sequence[Target], part: Part, own: Build) -> BaselineGate:
        base = expected_results(baseline, targets, part, settings)
        return BaselineGate(base, settings, spreads, partial(recorded_interpreter, base, run, own))

    return open_gate


def _keep_slowdown(first: LatencyVerdict | None, again: LatencyVerdict, min_effect: float) -> LatencyVerdict:
    """Keep a slowdown that the first timing showed, if it is still seen and more measurements could not clear it."""
    still_seen = again.effect == Effect.UNDECIDED and again.ratio and again.ratio.value >= 1 + min_effect
    if first and first.effect == Effect.WORSE and still_seen:
        text = f"{first.text}; measuring again did not clear it: {again.ratio}"
        return again._replace(effect=Effect.WORSE, text=text)
    return again


def _alike(setup: machine.Setup, pair: Pair) -> bool:
    return (setup.target, setup.environment) == (pair.setup.target, pair.setup.environment)


def _build_of(environment: Environment) -> Environment:
    """Leave out what the start of a worker sets by itself, and the version of modeltests."""
    return replace(environment, modeltests=None, variables={}, image=None)
