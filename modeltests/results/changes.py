"""The records of what differs between two runs, with the profile that shows where a slowdown lies."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from modeltests.common.errors import ExitCode

EFFECTS = ("worse", "inconclusive", "note", "better")  # readers see "inconclusive" as "undecided"
MEAN = "geometric mean"  # the kind of a change that is about all the timings of a target
EXCUSED = "excused"  # the kind for a pair that a rule keeps from being judged
NOT_CHECKED = "not checked"  # the kind for a model that `qualify` could not run or time on one side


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
    effect: str  # one of EFFECTS
    suite: str
    case: str  # with its batch size, in a sweep
    target: str
    text: str
    ratio: float | None = None  # new over base
    cause: str = ""  # of a failure
    profile: Profile | None = None  # of a slowdown


@dataclass(frozen=True)
class Verdicts:
    """How the comparisons ended. Each pair is one, and so is each geometric mean."""

    worse: int = 0
    not_worse: int = 0
    undecided: int = 0

    @classmethod
    def of(cls, comparisons: Iterable[Iterable[str | None]]) -> "Verdicts":
        """Count comparisons, each of which is given as the effects that it found. The worst effect decides."""
        worst = Counter(next((each for each in EFFECTS[:2] if each in found), "") for found in map(set, comparisons))
        return cls(worst["worse"], worst[""], worst["inconclusive"])


@dataclass(frozen=True)
class Comparison:
    """All that differs between a base run and a new one, and the verdict that follows."""

    base: list[str]  # its environments, in words
    new: list[str]
    compared: int  # pairs that passed in both
    steady: int  # timings that were compared, and did not change
    changes: list[Change] = field(default_factory=list)
    verdicts: Verdicts | None = None  # None in a comparison from before they were stored
    unchanged: list[Change] = field(default_factory=list)  # the timings and means that are neither worse nor better
    strict: bool = False  # whether anything undecided gives exit 4

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(change.effect for change in self.changes)
        return {effect: counts[effect] for effect in EFFECTS}

    @property
    def tally(self) -> Verdicts:
        """Give the verdicts, or work them out from the changes where they were not stored."""
        if self.verdicts:
            return self.verdicts
        effects: dict[tuple[str, str, str], list[str]] = {}
        for change in self.changes:
            effects.setdefault((change.suite, change.case, change.target), []).append(change.effect)
        return Verdicts.of([*effects.values(), *[[]] * (self.compared - len(effects))])

    @property
    def exit_code(self) -> ExitCode:
        if self.counts["worse"]:
            return ExitCode.FAILED
        if any(each.kind == NOT_CHECKED or (self.strict and each.effect == "inconclusive") for each in self.changes):
            return ExitCode.UNDECIDED
        return ExitCode.OK if self.compared or self.counts["better"] else ExitCode.NOTHING_SHOWN
