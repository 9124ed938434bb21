"""`run --baseline`: compare a run with an earlier one, and measure a slowdown again before it counts."""

import logging
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from modeltests.common.errors import MachineError
from modeltests.history.comparison import Measured, Side, compare_runs, environment_changes, paired
from modeltests.reports.wording import describe
from modeltests.results.changes import Comparison
from modeltests.results.records import Result, Run
from modeltests.runner import machine
from modeltests.runner.duel import Contender
from modeltests.runner.launcher import Interpreter
from modeltests.runner.outcomes import blank_result
from modeltests.runner.pair_run import Resources
from modeltests.runner.plan import Pair
from modeltests.runner.pool import open_pool
from modeltests.runner.settings import Settings
from modeltests.runner.shards import Part
from modeltests.runner.station import LocalStation, Station, StationLost
from modeltests.workflows.remeasure import duel

log = logging.getLogger(__name__)

_RETRIES = 3


def against_baseline(
    base: Run, run: Run, pairs: dict[str, Pair], stations: Sequence[Station], part: Part, settings: Settings
) -> Comparison:
    targets = {setup.target.name for station in stations for setup in station.setups}
    base = replace(base, results=_owed(base, run, targets, part, settings))
    first = compare_runs(base, run, describe, settings.min_effect)
    slower = {
        (each.suite, each.case, each.target)
        for each in first.changes
        if each.kind == "latency" and (each.ratio or 0) > 1
    }
    measured = {}
    for old, now in paired(base, run):
        if old and now and (now.result.suite, now.result.label, now.result.target) in slower:
            log.info("%s on %s seems slower, so it is measured again", now.result.label, now.result.target)
            pair = pairs[now.result.key]
            suite_files = pair.case.model.exists()  # a streamed one is gone by now
            station, again = next(each for each in stations if pair.setup in each.setups), None
            if suite_files and isinstance(station, LocalStation):
                again = _interleaved(base, old, now, pair, station.resources, len(slower))
            with suppress(StationLost):
                again = again or (_alone(base, old, now, pair, station, settings) if suite_files else None)
            measured[now.result.key] = again or Measured(
                "inconclusive", "it seems slower, and could not be measured again", None
            )
    return compare_runs(base, run, describe, settings.min_effect, measured)


def _owed(base: Run, run: Run, targets: set[str], part: Part, settings: Settings) -> list[Result]:
    """What the user left out has not vanished, nor what another shard has. Shard 1 answers for cases that none has."""
    results = [each for each in base.results if each.target in targets or not settings.targets]
    if settings.filtered:
        ran = {(result.case, result.target) for result in run.results}
        return [each for each in results if (each.case, each.target) in ran]
    several = len({suite for suite, _ in part.owners}) > 1 or len({each.suite for each in results}) > 1
    owners = {(suite if several else "", case): index for (suite, case), index in part.owners.items()}
    return [each for each in results if owners.get((each.suite if several else "", each.case), 1) == settings.shard[0]]


def _interleaved(
    base: Run, old: Side, now: Side, pair: Pair, resources: Resources, comparisons: int
) -> Measured | None:
    """Where the baseline's build is still at hand, and is all that differs."""
    python, settings, own = base.run.python, resources.settings, resources.pool
    if not python or python == own.launcher.name or not Path(python).is_file():
        return None
    if any(change.startswith("driver") for change in environment_changes(old.environment, now.environment)):
        return None
    with suppress(MachineError), open_pool(settings, own.scratch, Interpreter(python)) as pool:
        if machine.survey(pool, [pair.setup.target]).build == old.environment.onnxruntime_build:
            contenders = Contender(pool, pair), Contender(own, pair)
            return duel(*contenders, settings, settings.min_effect, comparisons).measured
    return None


def _alone(base: Run, old: Side, now: Side, pair: Pair, station: Station, settings: Settings) -> Measured | None:
    """It is slower only if it is so in every one of a few more processes."""
    found, job = None, (pair, blank_result(pair, now.result.content or "", settings))
    with closing(station.run([job] * _RETRIES, 0)) as repeats:
        for again in (finished.result for finished in repeats):
            if again.failed:
                return Measured("worse", f"when measured again, {again.status.value}: {again.message}", None)
            before = replace(base, results=[old.result])
            after = Run(environments={again.environment: now.environment}, results=[again])
            changes = compare_runs(before, after, describe, settings.min_effect).changes
            change = next((each for each in changes if each.kind == "latency" and (each.ratio or 0) > 1), None)
            if not change:
                text = "it seemed slower once, and not when measured again"
                return Measured(None if again.timing else "inconclusive", text, None)
            if not found or found.effect == "worse":
                found = Measured(change.effect, f"{change.text.partition('; changed: ')[0]}, when measured again", None)
    return found
