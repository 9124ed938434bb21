"""The report's lines about one model's timings: how far each can be trusted, and what it is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass

from modeltests.reports.speed_ups import SpeedUp, speed_up, why_unlike
from modeltests.results import noise
from modeltests.results.records import Result, Timing


@dataclass
class Line:
    target: str
    timing: Timing
    against: str = ""  # the target that `speed_up` is relative to
    speed_up: SpeedUp | None = None
    left_out: str = ""  # why no other target is compared with it

    @property
    def spread(self) -> float:
        return noise.spread_of([self.timing])

    @property
    def disturbance(self) -> float:
        """The largest share by which disturbances could have slowed it."""
        return noise.disturbance_factor(self.timing) - 1


def lines_of(results: Sequence[Result]) -> list[Line]:
    """Compare each timed result with the first that was timed alike."""
    timed = [(result, Line(result.target, result.timing)) for result in results if result.timing]
    for index, (result, line) in enumerate(timed):
        if base := next((earlier for other, earlier in timed[:index] if not why_unlike(result, other)), None):
            line.against, line.speed_up = base.target, speed_up(line.timing, base.timing)
        elif (reasons := [why_unlike(result, other) for other, _ in timed if other is not result]) and all(reasons):
            line.left_out = reasons[0]
    return [line for _, line in timed]
