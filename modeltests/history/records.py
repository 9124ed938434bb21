"""What the history knows: posted runs, the series that they add to, and the changes found in those."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from modeltests.common.text import counted
from modeltests.results.changes import LARGE_SLOWDOWN, MEAN
from modeltests.results.verdict import GATE, Outcome, Reason, Verdict, tally

CONCERNS = ("failing", "unchecked", "unconfirmed", "stale", "untimed", "noisy", "short")
_NIGHT = timedelta(hours=20)
_HEADLINES = GATE | {Outcome.NOTHING_SHOWN: "NOTHING WAS JUDGED"}


@dataclass(frozen=True)
class Posted:
    """A run in the history."""

    number: int
    group: str
    branch: str
    commit: str
    commit_date: str
    started: str
    url: str


class Nights:
    """The runs, sorted into nights: those of one branch and commit that started within 20 hours of the first."""

    def __init__(self, runs: Sequence[Posted], stale_after: float = 0.0) -> None:
        self.of: dict[int, int] = {}  # by a run's number, the place in `runs` of its night
        self.runs, self._stale_after = runs, stale_after
        self.newest = {run.branch: run for run in runs}
        current: dict[tuple[str, str], int] = {}
        for place, run in enumerate(runs):
            key = (run.branch, run.commit)
            if abs(_between(runs[current.setdefault(key, place)].started, run.started)) > _NIGHT:
                current[key] = place
            self.of[run.number] = current[key]

    def is_stale(self, run: Posted) -> bool:
        """Say whether the run's branch has a later night, by at least `stale_after` days."""
        newest = self.newest[run.branch]
        age = max(_between(run.commit_date, newest.commit_date), _between(run.started, newest.started))
        return self.of[run.number] != self.of[newest.number] and age / timedelta(days=1) >= self._stale_after


def _between(earlier: str, later: str) -> timedelta:
    return datetime.fromisoformat(later.removesuffix("Z")) - datetime.fromisoformat(earlier.removesuffix("Z"))


class Point(NamedTuple):
    """One run's result in a series."""

    run: Posted
    environment: str
    status: str
    failed: bool
    latency_ms: float | None
    memory_mib: float | None  # of the GPU, or else of the host
    tolerance_used: float | None
    unstable: bool
    rounding_ratio: float | None = None  # the error over what rounding explains
    message: str = ""


@dataclass(frozen=True)
class Subject:
    """What makes a series: results that differ in any of these are not compared, but for content with one workload."""

    branch: str
    suite: str
    case: str
    content: str
    target: str
    variant: str
    device: str

    @property
    def label(self) -> str:
        return f"{self.target}{f' {self.variant}' if self.variant else ''} on {self.device}"


@dataclass(frozen=True)
class Shift:
    """A lasting change in the latency of one series, with the runs between which it came."""

    series: int
    subject: Subject
    last_before: Posted
    first_after: Posted
    span: tuple[Posted, Posted]  # the runs that could each be the first after it
    before_ms: float
    after_ms: float
    changed: list[str]  # in the environment, within the span
    state: str  # open, accepted, recovered or faster
    reason: str = ""  # for which it was accepted
    models: int = 0  # how many, if the series is a mean

    @property
    def change(self) -> float:
        return self.after_ms / self.before_ms - 1


@dataclass(frozen=True)
class Concern:
    """Something other than a step that keeps a series from being cleared."""

    series: int
    subject: Subject
    kind: str  # one of CONCERNS
    last_before: Posted | None
    since: Posted  # the first run that shows it; the latest, for a series that is stale or short
    lasts_with: int  # the number of the run to which accepting it is tied
    text: str
    reason: str | None = None  # for which it was set aside, if it was
    ratio: float = 1.0  # of the newest timings over the earlier ones, where they are in doubt

    def outcome(self, *, strict: bool = False) -> Outcome:
        """Give the best outcome that the concern allows while it is open."""
        if self.kind == "failing":
            return Outcome.FAILED
        if strict or self.kind == "unchecked" or self.ratio >= LARGE_SLOWDOWN:
            return Outcome.UNDECIDED
        return Outcome.IN_DOUBT


@dataclass(frozen=True)
class Series:
    """The results of one subject over time, with the shifts and concerns that were found in them."""

    subject: Subject
    points: list[Point]  # by commit time
    shifts: list[Shift] = field(default_factory=list)
    concerns: list[Concern] = field(default_factory=list)
    replaced: bool = False  # by a later series, of another model or other inputs
    models: int = 0  # how many, if it is a mean
    earlier_ms: float | None = None  # the last timing of the series that it replaced

    @property
    def has_timings(self) -> bool:
        return any(point.latency_ms for point in self.points)

    @property
    def standing(self) -> str | None:
        """Give "worse", "undecided" or "not worse"; None if it was replaced, set aside or never timed."""
        open_kinds = [concern.kind for concern in self.concerns if concern.reason is None]
        if "failing" in open_kinds or any(shift.state == "open" for shift in self.shifts):
            return "worse"
        if open_kinds:
            return "undecided"
        return "not worse" if self.has_timings and not self.concerns and not self.replaced else None


@dataclass(frozen=True)
class ShiftGroup:
    """Shifts that share a range of commits, and so probably a cause. Users see it as one finding."""

    id: str
    state: str
    branch: str
    last_before: Posted
    first_after: Posted
    changed: list[str]
    shifts: list[Shift]


@dataclass(frozen=True)
class ConcernGroup:
    """Concerns of one kind that share a commit."""

    id: str
    kind: str
    branch: str
    last_before: Posted | None
    since: Posted
    reason: str | None  # for which they were set aside, if they were
    concerns: list[Concern]


@dataclass(frozen=True)
class Review:
    """All that the history says of its latest runs."""

    shift_groups: list[ShiftGroup]
    concern_groups: list[ConcernGroup] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)  # of the series, by their standing
    means: int = 0  # how many of those are means, which count only where they are not cleared
    judged: list[bool] = field(default_factory=list)  # for each series with timings, whether it has enough

    @property
    def slowdowns(self) -> list[ShiftGroup]:
        """The slowdowns that are neither accepted nor over."""
        return [group for group in self.shift_groups if group.state == "open"]

    @property
    def open_concerns(self) -> list[ConcernGroup]:
        """The groups of concerns that are not set aside."""
        return [group for group in self.concern_groups if group.reason is None]

    def verdict(self, *, strict: bool = False) -> Verdict:
        """Judge the whole history. With `strict`, any series that is undecided stops the gate."""
        return Verdict(self._summary(), list(self._reasons(strict)), _HEADLINES)

    def _reasons(self, strict: bool) -> Iterator[Reason]:
        for slowdown in self.slowdowns:
            yield Reason(Outcome.FAILED, f"the slowdown {slowdown.id} is open")
        for group in self.open_concerns:
            for each in group.concerns:
                text = f"{each.subject.case} on {each.subject.target}: {each.text}"
                yield Reason(each.outcome(strict=strict), text)
        if not self.counts:
            yield Reason(Outcome.NOTHING_SHOWN, "no series has a timing to judge")
        elif self.judged and not any(self.judged):
            yield Reason(Outcome.UNDECIDED, "no series has enough timings, up to its latest run, to be judged")

    def _summary(self) -> str:
        counts = ", ".join(f"{self.counts.get(word, 0)} {word}" for word in ("worse", "not worse", "undecided"))
        parts = [f"{counts}, of {sum(self.counts.values()) - self.means} series"]
        if self.means:
            parts[0] += f" and {counted(self.means, MEAN)}"
        kinds = Counter(each.kind for group in self.open_concerns for each in group.concerns)
        named = {kind: kinds.pop(kind, 0) for kind in ("failing", "unchecked", "unconfirmed", "stale")}
        findings = tally(named | {"not judged": kinds.total()})
        if self.slowdowns:
            findings.insert(0, counted(len(self.slowdowns), "open slowdown"))
        if findings:
            parts.append(", ".join(findings))
        aside = sum(len(group.concerns) for group in self.concern_groups if group.reason is not None)
        return "; ".join(parts + tally({"set aside": aside}))
