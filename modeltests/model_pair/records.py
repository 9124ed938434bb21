"""The verdict on a candidate model against its original. It is what qualify.json holds for two models."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from modeltests.common.errors import ExitCode
from modeltests.common.text import counted
from modeltests.model_pair.repair.records import Repair, Search
from modeltests.results.verdict import GO, Outcome, Reason, Verdict

SPEEDUPS = SPEEDUP, PREFILL_SPEEDUP, DECODE_SPEEDUP = "speedup", "prefill_speedup", "decode_speedup"


@dataclass(frozen=True)
class Metric:
    """A figure with its 95% confidence interval. None stands for what the samples do not tell."""

    value: float | None
    low: float | None
    high: float | None
    count: int = 0  # of the samples that it rests on, or of the rounds for a timing
    meaning: str = ""
    too_few: bool = False  # whether the samples are too few for an interval, so that it spans all that can be


@dataclass(frozen=True)
class Requirement:
    """A limit on a metric, and what the interval shows about it."""

    metric: str
    operator: str  # ">=" or "<="
    limit: float
    holds: bool | None = None  # None while it is undecided
    needed: int | None = None  # the count that would decide it at the rates seen so far, if any would

    def __str__(self) -> str:
        return f"{self.metric}{self.operator}{self.limit:.12g}"

    @property
    def is_on_speed(self) -> bool:
        return self.metric in SPEEDUPS

    def shown_by(self, metric: Metric) -> bool | None:
        """Say whether the whole interval meets the limit, or none of it does. Otherwise return None."""
        worst, best = (metric.low, metric.high) if self.operator == ">=" else (metric.high, metric.low)
        if worst is not None and self.is_met_by(worst):
            return True
        return False if best is not None and not self.is_met_by(best) else None

    def is_met_by(self, value: float) -> bool:
        """Say whether a figure is on the right side of the limit."""
        return value >= self.limit if self.operator == ">=" else value <= self.limit


@dataclass(frozen=True)
class ModelSide:
    """One side's model, and where it ran."""

    model: str
    target: str
    environment: str
    placement: dict[str, int] = field(default_factory=dict)  # the number of nodes that each provider ran
    latency_ms: float | None = None
    build: str | None = None  # if two builds are compared
    emulated: bool = False  # whether its answers came from an emulation of FP16, which its target would not compute in
    kept_in_fp32: list[str] = field(default_factory=list)  # the nodes that its conversion to FP16 had to leave
    phases_ms: dict[str, float] = field(default_factory=dict)  # of a decoder: its prefill, and each step of decoding


@dataclass(frozen=True)
class OperatorCount:
    """How many nodes of one operator the base has, and then the new side. A list is empty if that is not known."""

    operator: str
    stored: list[int]  # in the two files
    ran: list[int]  # after graph optimisation, on the first samples


@dataclass(frozen=True)
class Span:
    """A piece of a passage."""

    text: str
    differs: bool  # whether the two models predicted different tokens for these places


@dataclass(frozen=True)
class DifferingSample:
    """A sample on which the two models differ."""

    name: str
    error: float  # the norm of the difference of the outputs, over the norm of the base's
    what: str = ""
    passage: list[Span] = field(default_factory=list)  # of a decoder's window, around its largest divergence


@dataclass
class ModelQualification:
    """All that a comparison of two models found."""

    base: ModelSide
    new: ModelSide
    source: str  # of the samples
    drawn: bool = False
    samples: int = 0
    distinct_samples: int = 0
    metrics: dict[str, Metric] = field(default_factory=dict)
    requirements: list[Requirement] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # of the candidate; each is a no-go
    unchecked: list[str] = field(default_factory=list)  # what could not be judged; each rules out a go
    notes: list[str] = field(default_factory=list)
    differing: list[DifferingSample] = field(default_factory=list)  # the worst first
    overflows: list[str] = field(default_factory=list)  # the new model's nodes that overflow in FP16, after a no-go
    operators: list[OperatorCount] = field(default_factory=list)  # those in which the sides differ
    search: Search | None = None  # for the repair, or else for advice after a no-go
    repair: Repair | None = None
    repair_command: str = ""  # after a no-go that nobody asked to repair

    @property
    def subject(self) -> str:
        """What the two sides differ in."""
        return "build" if self.new.build else "model"

    @property
    def falls_short(self) -> bool:
        """Whether the new side's answers, and not only its speed, stand in the way of a go."""
        return bool(self.failures) or not all(each.holds for each in self.requirements if not each.is_on_speed)

    @property
    def verdict(self) -> Verdict:
        return Verdict(self._summary(), list(self._reasons()), GO)

    @property
    def exit_code(self) -> ExitCode:
        return self.verdict.exit_code

    @property
    def go(self) -> bool:
        return self.exit_code is ExitCode.OK

    def _reasons(self) -> Iterator[Reason]:
        for text in self.failures:
            yield Reason(Outcome.FAILED, text)
        for text in self.unchecked:
            yield Reason(Outcome.UNDECIDED, text)
        undecided = [each for each in self.requirements if each.holds is None]
        needed = [each.needed for each in undecided if each.needed and not each.is_on_speed]
        for requirement in self.requirements:
            if requirement.holds is False:
                yield Reason(Outcome.FAILED, f"{requirement} fails")
            elif requirement.holds is None and not needed:
                yield Reason(Outcome.UNDECIDED, f"{requirement} is not shown")
        if needed:
            yield Reason(Outcome.UNDECIDED, f"about {max(needed)} samples are needed")
        if not self.requirements:
            yield Reason(Outcome.UNDECIDED, "set a gate with --require")

    def _summary(self) -> str:
        shown = [each.holds for each in self.requirements]
        counts = f"{shown.count(False)} failed, {shown.count(True)} held, {shown.count(None)} undecided"
        if self.drawn:
            basis = f"{self.samples} drawn inputs, which prove less than real samples"
        else:
            basis = counted(self.samples, "sample")
        text = f"{counts if shown else 'nothing is required'}, on {basis}"
        if self.base.emulated or self.new.emulated:
            text += ", with FP16 emulated"
        if self.failures:
            text += f"; the new {self.subject} failed"
        if self.overflows:
            text += f"; the node {self.overflows[0]}"
        return text
