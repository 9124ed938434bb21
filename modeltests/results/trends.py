"""What the history knows: posted runs, the series that they add to, and the changes found in those."""

from dataclasses import dataclass, field
from typing import NamedTuple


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


class Point(NamedTuple):
    run: Posted
    environment: str
    status: str
    failed: bool
    latency_ms: float | None
    memory_mib: float | None  # of the GPU, or else of the host
    tolerance_used: float | None
    unstable: bool


@dataclass(frozen=True)
class Subject:
    """What makes a series: results that differ in any of these are never compared."""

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
    """A step in one series."""

    series: int
    subject: Subject
    last_before: Posted
    first_after: Posted
    span: tuple[Posted, Posted]  # the runs that could each be the first after it
    before_ms: float
    after_ms: float
    changed: list[str]  # in the environment, within the span
    state: str  # open, accepted, recovered or faster

    @property
    def change(self) -> float:
        return self.after_ms / self.before_ms - 1


@dataclass(frozen=True)
class Series:
    subject: Subject
    points: list[Point]  # by commit time
    shifts: list[Shift] = field(default_factory=list)


@dataclass(frozen=True)
class Finding:
    """Steps that share a range of commits."""

    id: str
    state: str
    branch: str
    last_before: Posted
    first_after: Posted
    changed: list[str]
    shifts: list[Shift]
