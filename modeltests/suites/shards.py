"""Split a run into parts that machines can work out for themselves, each alike."""

import heapq
import logging
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from modeltests.results.folder import ResultFolder
from modeltests.suites.case import Case
from modeltests.suites.suite import Suite

log = logging.getLogger(__name__)

Durations = dict[tuple[str, str], float]  # in seconds, by suite and case
_LEAST_S = 0.001  # so that cases that took no time are spread too


def read_durations(folders: Sequence[Path]) -> Durations:
    """Read how long each case took on all its targets. Where several folders have a case, the longest counts."""
    longest: Durations = {}
    for folder in folders:
        if not (results := ResultFolder(folder).read().results):
            log.warning("%s holds no result to take a duration from", folder)
        totals: Counter[tuple[str, str]] = Counter()
        for result in results:
            totals[result.suite, result.case] += round(1e6 * result.duration_s)
        longest |= {key: max(total / 1e6, longest.get(key, 0)) for key, total in totals.items()}
    return longest


def expected_s(cases: Sequence[Case], durations: Durations) -> list[float] | None:
    """Estimate each case's duration, taking the median for a new one. Return None if no case is known."""
    known = [durations.get((case.suite, case.id)) for case in cases]
    if not (seen := [seconds for seconds in known if seconds is not None]):
        return None
    middle = statistics.median(seen)
    return [max(_LEAST_S, middle if seconds is None else seconds) for seconds in known]


@dataclass(frozen=True)
class Part:
    """One shard's share of a run."""

    suites: list[Suite]  # with the cases of one shard
    owners: dict[tuple[str, str], int]  # the shard of every case, by suite and id
    durations: Durations
    renamed: dict[tuple[str, str], str] = field(default_factory=dict)  # ids, by suite and former id


def part_of(suites: Sequence[Suite], shard: tuple[int, int], durations: Durations) -> Part:
    """Choose a shard's cases: every N-th, or with durations by giving each, longest first, to the emptiest shard."""
    (index, count), cases = shard, [case for suite in suites for case in suite.cases]
    names = [(case.suite, case.id) for case in cases]
    owners = {name: position % count + 1 for position, name in enumerate(names)}
    if count > 1 and (seconds := expected_s(cases, durations)):
        loads = [(0.0, number) for number in range(1, min(count, len(cases)) + 1)]
        for length, name in sorted(zip(seconds, names, strict=True), key=lambda each: (-each[0], each[1])):
            load, owners[name] = loads[0]
            heapq.heapreplace(loads, (load + length, owners[name]))
    own = [[case for case in suite.cases if owners[case.suite, case.id] == index] for suite in suites]
    narrowed = [replace(suite, cases=kept) for suite, kept in zip(suites, own, strict=True)]
    renamed = {(case.suite, case.former_id): case.id for case in cases if case.former_id}
    return Part(narrowed, owners, durations, renamed)
