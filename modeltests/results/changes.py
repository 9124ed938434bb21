"""What differs between two runs."""

from collections import Counter
from dataclasses import dataclass, field

from modeltests.common.errors import ExitCode

EFFECTS = ("worse", "inconclusive", "note", "better")


@dataclass(frozen=True)
class Change:
    kind: str  # such as new failure, vanished or latency
    effect: str  # one of EFFECTS
    suite: str
    case: str  # with its batch size, in a sweep
    target: str
    text: str
    ratio: float | None = None  # new over base


@dataclass(frozen=True)
class Comparison:
    base: list[str]  # its environments, in words
    new: list[str]
    compared: int  # pairs that passed in both
    steady: int  # timings that were compared, and did not change
    changes: list[Change] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(change.effect for change in self.changes)
        return {effect: counts[effect] for effect in EFFECTS}

    @property
    def exit_code(self) -> ExitCode:
        if self.counts["worse"]:
            return ExitCode.FAILED
        return ExitCode.OK if self.compared or self.counts["better"] else ExitCode.NOTHING_SHOWN
