"""`run --baseline`: compare a run with an earlier one, and measure again whatever that does not clear."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from modeltests.common.errors import MachineError
from modeltests.history.comparison import compare_runs
from modeltests.history.latency import Measured, Recorded, by_target, mean_of, recorded
from modeltests.history.pairing import Side, passed_in_both
from modeltests.reports.wording import describe
from modeltests.results.changes import NOT_CHECKED, Comparison
from modeltests.results.ratios import MIN_EFFECT
from modeltests.results.records import Environment, Run
from modeltests.runner import machine
from modeltests.runner.duel import Contender
from modeltests.runner.launcher import Launcher
from modeltests.runner.outcomes import Finished, blank_result
from modeltests.runner.plan import Pair
from modeltests.runner.pool import Pool, open_pool
from modeltests.runner.settings import Settings
from modeltests.runner.station import LocalStation, Station, StationLost, placed
from modeltests.workflows.remeasure import alone, interleaved

log = logging.getLogger(__name__)

BaseBuild = Callable[[Environment], Launcher | None]  # gives the baseline's build as it was recorded, if it can
_CLEARED = (None, "better")


class BaselineGate(ExitStack):
    """Judges a run against a baseline. Closing it ends the workers of the baseline's build."""

    def __init__(self, base: Run, settings: Settings, spreads: Mapping[str, float], base_build: BaseBuild) -> None:
        """`base` holds only the results that this run owes an answer for."""
        super().__init__()
        self._base, self._settings, self._spreads, self._base_build = base, settings, spreads, base_build
        self._min_effect = settings.min_effect or MIN_EFFECT
        self._comparisons = max(1, sum(1 for result in base.results if result.timing))
        self._measured: dict[str, Measured] = {}
        self._pools: dict[tuple[str, str], Pool | None] = {}  # by environment and target
        self._one_at_a_time = threading.Lock()

    def before_deleting(self, finished: Sequence[Finished], stations: Sequence[Station]) -> None:
        """Measure a streamed case again, if it needs that, while its files are still there."""
        environments = {each.pair.setup.environment.id: each.pair.setup.environment for each in finished}
        run = Run(environments=environments, results=[each.result for each in finished])
        with self._one_at_a_time:
            self._settle(run, {each.result.key: each.pair for each in finished}, stations)

    def finish(self, run: Run, pairs: Mapping[str, Pair], stations: Sequence[Station]) -> Comparison:
        """Give the verdict. What cannot be measured again stays as its first timing has it."""
        self._settle(run, pairs, stations)
        least, strict = self._min_effect, self._settings.strict
        return compare_runs(self._base, run, describe, least, self._measured, spreads=self._spreads, strict=strict)

    def _settle(self, run: Run, pairs: Mapping[str, Pair], stations: Sequence[Station]) -> None:
        both = passed_in_both(self._base, run)
        timings = recorded(both, self._spreads)
        groups = by_target([(old, now) for old, now in both if now.result.key in timings])
        for group in groups:
            first = [timings[now.result.key].judge(self._comparisons, self._min_effect) for _, now in group]
            broad = len(group) > 1 and mean_of(first, len(groups), self._min_effect).effect not in _CLEARED
            for (old, now), seen in zip(group, first, strict=True):
                key = now.result.key
                if (
                    (broad or seen.effect not in _CLEARED)
                    and key not in self._measured
                    and pairs[key].case.model.exists()
                ):
                    why = "its target's mean" if seen.effect in _CLEARED else "its first timing"
                    name = f"{now.result.label} on {now.result.target}"
                    log.info("%s is measured again, since %s does not rule out a slowdown", name, why)
                    if again := self._again(old, now, pairs[key], timings[key], stations):
                        self._measured[key] = again

    def _again(self, old: Side, now: Side, pair: Pair, first: Recorded, stations: Sequence[Station]) -> Measured | None:
        for station in (each for each in stations if any(_alike(own, pair) for own in each.setups)):
            here = placed(pair, station)
            if isinstance(station, LocalStation) and (
                pool := self._pool(old.environment, here, station.resources.pool)
            ):
                sides = Contender(pool, here), Contender(station.resources.pool, here)
                found = interleaved(*sides, self._settings, self._min_effect, self._comparisons).measured
                if found.kind != NOT_CHECKED:
                    return found
                log.warning("%s on %s: %s", now.result.label, now.result.target, found.text)
            jobs = [(here, blank_result(here, now.result.content or "", self._settings))] * self._settings.max_rounds
            with suppress(StationLost), closing(station.run(jobs, 0)) as repeats:
                results = (finished.result for finished in repeats)
                return alone(first, results, len(jobs), self._min_effect, self._comparisons)
        return None

    def _pool(self, recorded_as: Environment, pair: Pair, own: Pool) -> Pool | None:
        """Start the baseline's build, if it is at hand and still is what the baseline recorded."""
        target = pair.setup.target
        if (key := (recorded_as.id, target.name)) not in self._pools:
            self._pools[key] = None
            if launcher := self._base_build(recorded_as):
                with suppress(MachineError):
                    pool = self.enter_context(open_pool(self._settings, own.scratch, launcher, own.gate, own.gpu))
                    found = machine.set_up(pool, machine.survey(pool, [target]), target, self._settings).environment
                    pool.retire_idle()  # the probe's worker would stay on the GPU
                    if _build_of(found) == _build_of(recorded_as):
                        self._pools[key] = pool
                if not self._pools[key]:
                    log.warning("%s no longer holds the baseline's build for %s", launcher.name, target.name)
        return self._pools[key]


def _alike(setup: machine.Setup, pair: Pair) -> bool:
    return (setup.target, setup.environment) == (pair.setup.target, pair.setup.environment)


def _build_of(environment: Environment) -> Environment:
    """Leave out what the launcher sets by itself, and the version of modeltests."""
    return replace(environment, modeltests=None, variables={}, image=None)
