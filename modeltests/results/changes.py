"""The records of what differs between two runs, with the profile that shows where a slowdown lies."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum

from modeltests.common.errors import ExitCode
from modeltests.common.privacy import shown_variables
from modeltests.common.text import counted
from modeltests.results.verdict import GATE, Outcome, Reason, Verdict, tally

LARGE_SLOWDOWN = 1.5  # times; a gate that measures this much and cannot decide does not pass
LATENCY = "latency"
NEW_FAILURE = "new failure"
MEAN = "geometric mean"  # the kind of a change that is about all the timings of a target
EXCUSED = "excused"  # the kind for a pair that a rule keeps from being judged
NOT_CHECKED = "not checked"  # the kind for a pair that could not be judged, which no gate passes
OTHER_TOLERANCE = "other tolerance"  # the kind for a mismatch that passes now that its tolerance has changed
WEAKER_CHECK = "weaker check"  # the kind for a pair that was checked less well than in the base
CHANGED_ANSWER = "changed answer"  # the kind for a pair with no stored outputs that answers otherwise than in the base
ENVIRONMENT_CHANGED = "; changed: "  # in a latency's text, before the list of "NAME OLD to NEW"
_LONGEST_REASON = 300
_CHANGED_VARIABLE = re.compile(r"(?:\A|(?<=, ))([A-Z]+_\w+) (.*?) to (.*?)(?=, [A-Z]+_\w+ |\Z)", re.DOTALL)


class Effect(str, Enum):
    """What a change means for the new run, the gravest first. The values are stored."""

    WORSE = "worse"
    UNDECIDED = "inconclusive"
    NOTE = "note"
    BETTER = "better"

    @property
    def word(self) -> str:
        """The effect as readers see it."""
        return self.name.lower()


@dataclass(frozen=True)
class OperatorCost:
    """The time that all nodes of one operator take in one run, on each side."""

    operator: str
    base_ms: float
    new_ms: float
    base_nodes: int
    new_nodes: int


@dataclass(frozen=True)
class NodeCost:
    """The time that one node takes in one run, on each side."""

    node: str
    operator: str
    base_ms: float | None  # None if the base did not run this node
    new_ms: float


@dataclass(frozen=True)
class NodeGroup:
    """Nodes of one operator that the new build runs differently."""

    operator: str
    count: int
    nodes: list[str]  # the names of the first few
    base_provider: str = ""  # these two are set for nodes that moved
    new_provider: str = ""


@dataclass(frozen=True)
class Profile:
    """Where a slowdown lies, as the profiles of two builds show it."""

    operators: list[OperatorCost] = field(default_factory=list)  # those that account for it, the largest first
    nodes: list[NodeCost] = field(default_factory=list)  # likewise
    moved: list[NodeGroup] = field(default_factory=list)  # to another provider
    unfused: list[NodeGroup] = field(default_factory=list)  # they run by themselves, where the base had fused them
    gone: list[OperatorCost] = field(default_factory=list)  # what only the base ran, such as its fused nodes
    notes: list[str] = field(default_factory=list)  # what the profiles cannot tell


@dataclass(frozen=True)
class Change:
    """One difference between two runs, in one case on one target, or in a geometric mean."""

    kind: str  # such as new failure, vanished or latency
    effect: Effect
    suite: str
    case: str  # with its batch size, in a sweep
    target: str
    text: str
    ratio: float | None = None  # new over base
    cause: str = ""  # of a failure
    profile: Profile | None = None  # of a slowdown


@dataclass(frozen=True)
class Counts:
    """How the comparisons ended. Each pair is one, and so is each geometric mean."""

    worse: int = 0
    not_worse: int = 0
    undecided: int = 0

    @classmethod
    def of(cls, comparisons: Iterable[Iterable[Effect | None]]) -> "Counts":
        """Count comparisons, each of which is given as the effects that it found. The worst effect decides."""
        found = [set(effects) for effects in comparisons]
        worse = sum(Effect.WORSE in effects for effects in found)
        not_worse = sum(effects.isdisjoint([Effect.WORSE, Effect.UNDECIDED]) for effects in found)
        return cls(worse, not_worse, len(found) - worse - not_worse)

    def __str__(self) -> str:
        return f"{self.worse} worse, {self.not_worse} not worse, {self.undecided} undecided"


def gravest_first(changes: Iterable[Change]) -> list[Change]:
    """Sort changes by their effect."""
    order = list(Effect)
    return sorted(changes, key=lambda change: order.index(change.effect))


@dataclass(frozen=True)
class Comparison:
    """All that differs between a base run and a new one, and the verdict that follows."""

    base: list[str]  # its environments, in words
    new: list[str]
    compared: int  # pairs that passed in both, or that differ from the independent answer alike
    steady: int  # timings that were compared, and did not change
    changes: list[Change] = field(default_factory=list)
    verdicts: Counts | None = None  # None in a comparison from before they were stored
    unchanged: list[Change] = field(default_factory=list)  # the timings and means that are neither worse nor better
    strict: bool = False  # whether anything undecided gives exit 4
    timed: int = 0  # results of the new run that have a timing
    timings_compared: int = 0
    cut_short: bool = False  # whether the new run is incomplete

    @property
    def tally(self) -> Counts:
        """Give the counts, or work them out from the changes where they were not stored."""
        if self.verdicts:
            return self.verdicts
        effects: dict[tuple[str, str, str], list[Effect]] = {}
        for change in self.changes:
            effects.setdefault((change.suite, change.case, change.target), []).append(change.effect)
        return Counts.of([*effects.values(), *[[]] * (self.compared - len(effects))])

    @property
    def verdict(self) -> Verdict:
        return Verdict(self._summary(), list(self._reasons()), GATE)

    @property
    def exit_code(self) -> ExitCode:
        return self.verdict.exit_code

    def without_secrets(self) -> "Comparison":
        """Hide the values of variables that an earlier release quoted, and that are not known to be harmless."""
        return replace(self, changes=list(map(_shown, self.changes)), unchanged=list(map(_shown, self.unchanged)))

    def outcome_of(self, change: Change) -> Outcome:
        """Give the best outcome that a change allows."""
        if change.effect == Effect.WORSE:
            return Outcome.FAILED
        if change.effect != Effect.UNDECIDED:
            return Outcome.PASSED
        much_slower = change.kind in (LATENCY, MEAN) and (change.ratio or 0) >= LARGE_SLOWDOWN
        if self.strict or much_slower or change.kind == NOT_CHECKED:
            return Outcome.UNDECIDED
        return Outcome.IN_DOUBT

    def _reasons(self) -> Iterator[Reason]:
        if self.cut_short:
            yield Reason(Outcome.INCOMPLETE, "finish it with --resume")
        for change in self.changes:
            if (outcome := self.outcome_of(change)) is not Outcome.PASSED:
                text = textwrap.shorten(change.text, _LONGEST_REASON, placeholder=" ...")
                yield Reason(outcome, f"{change.case} on {change.target}: {text}")
        if self.timed and not self.timings_compared:
            remedy = "Use a baseline that was timed alike, or --mode validate"
            yield Reason(Outcome.UNDECIDED, f"none of the new run's timings could be compared. {remedy}")
        if not self.compared and not any(change.effect == Effect.BETTER for change in self.changes):
            yield Reason(Outcome.NOTHING_SHOWN, "no case passed in both runs")

    def _summary(self) -> str:
        counts = self.tally
        kinds = Counter(change.kind for change in self.changes)
        parts = [str(counts)]
        if means := sum(change.kind == MEAN for change in self.changes + self.unchanged):
            pairs = counts.worse + counts.not_worse + counts.undecided - means
            parts[0] += f" ({counted(pairs, 'pair')} and {counted(means, MEAN)})"
        parts += tally(
            {
                "could not be checked": kinds[NOT_CHECKED],
                "still failing": kinds["still failing"],
                "passing under another tolerance": kinds[OTHER_TOLERANCE],
                "excused by a rule": kinds[EXCUSED],
                "better": sum(change.effect == Effect.BETTER for change in self.changes),
                "added, with nothing to compare": kinds["added"],
            }
        )
        if not self.timed and not self.unchanged and not kinds[LATENCY]:
            parts.append("no timing was compared")
        return "; ".join(parts)


def _shown(change: Change) -> Change:
    def hide(found: re.Match[str]) -> str:
        name, *values = found.groups()
        was, now = (value if value == "none" else shown_variables({name: value})[name] for value in values)
        return f"{name} {was} to {now}"

    text, mark, changed = change.text.partition(ENVIRONMENT_CHANGED)
    return replace(change, text=text + mark + _CHANGED_VARIABLE.sub(hide, changed))
