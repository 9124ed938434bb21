"""Which targets of one model can be compared, and by how much one is faster. The console and the page share this."""

from dataclasses import dataclass

from modeltests.results import noise
from modeltests.results.records import Result, Timing

TIE = "too close to call"


@dataclass(frozen=True)
class SpeedUp:
    """A baseline's latency over another target's, with an interval that allows for noise and disturbances."""

    value: float
    low: float
    high: float

    @property
    def tie(self) -> bool:
        return self.low <= 1 <= self.high


def speed_up(timing: Timing, baseline: Timing) -> SpeedUp:
    """Compare two timings. The slower is judged against the faster, so their order does not decide what is a tie."""
    if baseline.latency_ms.median >= timing.latency_ms.median:
        ratio = noise.of_timings(timing, baseline, 1)
        return SpeedUp(ratio.value, ratio.low, ratio.high)
    ratio = noise.of_timings(baseline, timing, 1)
    return SpeedUp(1 / ratio.value, 1 / ratio.high, 1 / ratio.low)


def why_unlike(result: Result, other: Result, *, any_precision: bool = False) -> str:
    """Say what keeps a result's timing from being compared with another's. It is empty if they were timed alike."""
    if not (result.timing and other.timing):
        return "not timed"
    if result.timing.mode != other.timing.mode:
        return f"timed in {result.timing.mode} mode, and {other.target} in {other.timing.mode} mode"
    if result.timing.input_shapes != other.timing.input_shapes:
        return f"timed on other input shapes than {other.target}"
    if not any_precision and {result.variant.get("tf32"), other.variant.get("tf32")} == {True, False}:
        return f"TF32 was {'on' if result.variant['tf32'] else 'off'}, unlike on {other.target}"
    return ""
