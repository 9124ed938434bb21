"""The verdict on a run, a comparison, a candidate model or a history. Every command and report goes by it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from modeltests.common.errors import ExitCode


class Outcome(Enum):
    """How a verdict can end, the gravest first. Each has its exit code, and the style of its page's header."""

    INCOMPLETE = ExitCode.MACHINE, "bad"
    FAILED = ExitCode.FAILED, "bad"
    UNDECIDED = ExitCode.UNDECIDED, "warn"
    NOTHING_SHOWN = ExitCode.NOTHING_SHOWN, "warn"
    IN_DOUBT = ExitCode.OK, "warn"  # something is undecided, but not enough to stop a gate
    PASSED = ExitCode.OK, "good"

    def __init__(self, exit_code: ExitCode, tone: str) -> None:
        self.exit_code = exit_code
        self.tone = tone


# The headlines for a run, for a gate, and for a qualification.
RUN = {
    Outcome.INCOMPLETE: "INCOMPLETE",
    Outcome.FAILED: "FAILED",
    Outcome.UNDECIDED: "UNDECIDED",
    Outcome.NOTHING_SHOWN: "NOTHING WAS SHOWN TO WORK",
    Outcome.IN_DOUBT: "PASSED",
    Outcome.PASSED: "PASSED",
}
GATE = RUN | {
    Outcome.INCOMPLETE: "THE NEW RUN IS INCOMPLETE",
    Outcome.FAILED: "WORSE",
    Outcome.NOTHING_SHOWN: "NOTHING WAS COMPARED",
    Outcome.IN_DOUBT: "NOTHING IS WORSE, AS FAR AS CAN BE TOLD",
    Outcome.PASSED: "NOTHING IS WORSE",
}
GO = GATE | {Outcome.FAILED: "NO-GO", Outcome.IN_DOUBT: "GO, AS FAR AS CAN BE TOLD", Outcome.PASSED: "GO"}


@dataclass(frozen=True)
class Reason:
    """Something that stands in the way of a plain pass, with the best outcome that it allows."""

    outcome: Outcome
    text: str


@dataclass(frozen=True)
class Verdict:
    """What was counted, and the reasons against a pass. The gravest reason decides."""

    summary: str
    reasons: Sequence[Reason]
    headlines: Mapping[Outcome, str] = field(repr=False)

    @property
    def outcome(self) -> Outcome:
        return min((reason.outcome for reason in self.reasons), key=list(Outcome).index, default=Outcome.PASSED)

    @property
    def exit_code(self) -> ExitCode:
        return self.outcome.exit_code

    @property
    def headline(self) -> str:
        return self.headlines[self.outcome]

    @property
    def detail(self) -> str:
        """The summary, then the first reason that decided, unless the counts of a pass or a failure speak for it."""
        if self.exit_code in (ExitCode.OK, ExitCode.FAILED):
            return self.summary
        outcome = self.outcome
        first, *others = (reason.text for reason in self.reasons if reason.outcome is outcome)
        why = " ".join(first.split())
        if others:
            why += f" (and {len(others)} more)"
        return f"{self.summary}; {why}" if self.summary else why

    @property
    def line(self) -> str:
        """The whole verdict in one line, such as "PASSED: 12 pass, 1 skipped"."""
        return f"{self.headline}: {self.detail}"


def tally(counts: Mapping[str, int]) -> list[str]:
    """Write each count that is not zero before its words."""
    return [f"{count} {words}" for words, count in counts.items() if count]
