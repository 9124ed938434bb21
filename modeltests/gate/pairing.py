"""Match the results of two runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from modeltests.results.changes import Change, Effect
from modeltests.results.records import Environment, Result, Status, label_of
from modeltests.results.run import Run


@dataclass(frozen=True)
class RecordedResult:
    """A result, with the environment that it came from."""

    result: Result
    environment: Environment

    @property
    def device(self) -> str | None:
        return self.environment.gpu or self.environment.cpu


def change_of(result: Result, kind: str, effect: Effect, text: str, ratio: float | None = None) -> Change:
    """Make a change that is about this result's case and target."""
    return Change(kind, effect, result.suite, result.label, result.target, text, ratio)


def paired(base: Run, new: Run) -> Iterator[tuple[RecordedResult | None, RecordedResult | None]]:
    """Yield each result with its counterpart in the other run, if it has one.

    The timing mode is no part of a pair's identity, nor the suite's name where each run has only one. A case that
    has been renamed is matched by its former id too, and the only size of a case with the same size in a sweep.
    """
    one_suite = all(len({result.suite for result in run.results}) <= 1 for run in (base, new))
    groups: dict[tuple[str, ...], tuple[list[RecordedResult], list[RecordedResult]]] = {}
    renamed = _renamed(base, new, one_suite)
    for index, run in enumerate((base, new)):
        for result in run.results:
            suite = "" if one_suite else result.suite
            label = result.label if result.former_case else renamed.get((suite, result.label), result.label)
            key = (suite, label, result.target)
            side = RecordedResult(result, run.environments.get(result.environment, Environment()))
            groups.setdefault(key, ([], []))[index].append(side)
    for before, after in groups.values():
        for side in sorted(before, key=lambda side: not any(side.device == other.device for other in after)):
            after.sort(key=lambda other: (other.device != side.device, other.result.variant != side.result.variant))
            yield side, after.pop(0) if after else None
        yield from ((None, side) for side in after)


def _renamed(base: Run, new: Run, one_suite: bool) -> dict[tuple[str, str], str]:
    """Give each label by its suite and its former label, if the other run has no result under the new one."""
    renamed = {}
    for run, other in ((base, new), (new, base)):
        labels = {("" if one_suite else result.suite, result.label) for result in other.results}
        for result in run.results:
            suite = "" if one_suite else result.suite
            if result.former_case and (suite, result.label) not in labels:
                renamed[suite, result.former_label] = result.label
            if result.drawn and result.drawn.dims and (suite, result.label) not in labels:
                renamed[suite, result.label] = label_of(result.case, {"dims": result.drawn.dims} | result.variant)
    return renamed


def judged_pairs(base: Run, new: Run) -> Iterator[tuple[RecordedResult | None, RecordedResult | None]]:
    """Pair the results, less the further timings that were not made. The result with their check says why not.

    A case whose files have changed may have other data sets to time.
    """
    timed = {(result.case, result.target): result.content for result in new.results if result.timing}
    for old, now in paired(base, new):
        if old and old.result.only_times and old.result.status is Status.SKIPPED:
            old = None
        if now:
            if not (now.result.only_times and now.result.status is Status.SKIPPED):
                yield old, now
        elif old and (not old.result.only_times or _was_due(old.result, timed)):
            yield old, None


def _was_due(timing: Result, timed: dict[tuple[str, str], str | None]) -> bool:
    pair = timing.case, timing.target
    return pair in timed and (bool(timing.phase) or timed[pair] == timing.content)


def passed_in_both(base: Run, new: Run) -> list[tuple[RecordedResult, RecordedResult]]:
    """List the pairs whose timings may be compared."""
    return [(old, now) for old, now in paired(base, new) if old and now and old.result.passed and now.result.passed]
