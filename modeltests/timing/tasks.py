"""What a timing asks of a worker, and what it gets back."""

from dataclasses import dataclass, field

from modeltests.backends.session import NodeTimes, SessionRequest
from modeltests.results.records import (
    DECODE,
    Cause,
    Latency,
    OutputCheck,
    Sampling,
    Timing,
    UnderLoad,
)
from modeltests.worker.tasks import Check, Task

DECODED_TOKENS = 8  # in each sample of the decode phase


@dataclass(frozen=True)
class Measurement:
    """A timing, with the check of the timed session's outputs."""

    timing: Timing
    outputs: list[OutputCheck]
    sampled_from: float  # on time.monotonic()
    sampled_until: float
    inputs_hash: str
    load: UnderLoad | None = None
    causes: list[Cause] = field(default_factory=list)  # of a wrong answer under load
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Measure(Task[Measurement]):
    """Time the first data set, or one phase of a decoder that takes it for its prompt."""

    handler = "modeltests.timing.measure:measure"
    reply = Measurement
    session: SessionRequest
    check: Check
    sampling: Sampling
    threads: int | None = None  # that call the session at once
    phase: str | None = None  # "prefill" or "decode"
    prompt: int | None = None  # how many tokens, if not as many as the data set has
    state: dict[str, str] | None = None  # the pairs that a model list names
    free_bytes: int | None = None  # for the cache

    @property
    def steps(self) -> int:
        """How many calls of the session make one sample. The latency is their mean."""
        return DECODED_TOKENS if self.phase == DECODE else 1


@dataclass(frozen=True)
class Hold(Measure):
    """Measure briefly, then keep the session for turns."""

    handler = "modeltests.timing.measure:hold"


@dataclass(frozen=True)
class TakeTurn(Task[float]):
    """Time the session that is held for a moment, and reply with its median latency in milliseconds."""

    handler = "modeltests.timing.measure:take_turn"
    reply = float
    seconds: float


@dataclass(frozen=True)
class SummariseTurns(Task[Latency]):
    """Summarise the samples of all the turns."""

    handler = "modeltests.timing.measure:summarise_turns"
    reply = Latency


@dataclass(frozen=True)
class ReadProfile(Task[NodeTimes]):
    """End the profile of the session that is held."""

    handler = "modeltests.timing.measure:read_profile"
    reply = NodeTimes
