"""What was tried to make a candidate pass, as qualify.json holds it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Trial:
    """The candidate with some nodes restored from the base, and how it did."""

    nodes: list[str]
    kept: int  # how many products stay in low precision
    error: float  # the root mean square of the samples' relative errors
    values: dict[str, float | None]  # of the metrics that are required


@dataclass(frozen=True)
class Search:
    """The trials that were made on some of the samples."""

    samples: int
    nodes: int  # how many the candidate has in low precision
    trials: list[Trial]  # the candidate as it is comes first, and each later one restores more
    chosen: Trial | None = None
    setting: str = ""  # the choice, as the quantiser or the converter takes it

    @property
    def products(self) -> int:
        """How many the candidate has in low precision."""
        return self.trials[0].kept


@dataclass
class Repair:
    """What came of --repair."""

    file: str
    written: bool = False
    outcome: str = ""  # in words
    bytes: dict[str, int] = field(default_factory=dict)  # of the "base", the "candidate" and the "repaired" model
    speedups: dict[str, float] = field(default_factory=dict)  # of the last two, if they were timed
