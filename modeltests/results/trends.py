"""What the history knows: posted runs, the series that they add to, and the changes found in those."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from modeltests.common.errors import ExitCode

CONCERNS = ("failing", "unconfirmed", "stale", "untimed", "noisy", "short")
_NIGHT = timedelta(hours=20)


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


@dataclass(frozen=True)
class Series:
    """The results of one subject over time, with the shifts and concerns that were found in them."""

    subject: Subject
    points: list[Point]  # by commit time
    shifts: list[Shift] = field(default_factory=list)
    concerns: list[Concern] = field(default_factory=list)
    replaced: bool = False  # by a later series, of another model or other inputs
    models: int = 0  # how many, if it is a mean

    @property
    def has_timings(self) -> bool:
        return any(point.latency_ms for point in self.points)

    @property
    def verdict(self) -> str | None:
        """Give "worse", "undecided" or "not worse"; None if it was replaced, set aside or never timed."""
        if any(shift.state == "open" for shift in self.shifts):
            return "worse"
        if any(concern.reason is None for concern in self.concerns):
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
    counts: dict[str, int] = field(default_factory=dict)  # of the series, by verdict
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

    def exit_code(self, *, strict: bool = False) -> ExitCode:
        """Return 1 for an open slowdown, 4 if `strict` and a series is undecided, and 5 if nothing was judged."""
        if self.slowdowns:
            return ExitCode.FAILED
        if strict and self.counts.get("undecided"):
            return ExitCode.UNDECIDED
        return ExitCode.OK if (self.counts if strict else self.judged) else ExitCode.NOTHING_SHOWN
