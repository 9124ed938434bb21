"""What the qualification of two models asks of a worker, and what it gets back."""

from dataclasses import dataclass, field
from pathlib import Path

from modeltests.backends.session import Placement, SessionRequest
from modeltests.worker.tasks import Task


@dataclass(frozen=True)
class RunBatch(Task[None]):
    """Run a file of samples through the stream that is open, and write a file of their outputs."""

    handler = "modeltests.model_pair.batch_worker:run_batch"
    reply = type(None)
    name: str
    inputs: Path
    outputs: Path
    in_steps: bool = False  # whether a decoder gives only the logits of its last tokens, which it takes one by one


@dataclass(frozen=True)
class OpenedStream:
    """What a worker saw as it ran the first batch."""

    session: SessionRequest  # as its provider fitted it
    placement: Placement
    warnings: list[str]
    operators: dict[str, int]  # how many nodes of each ran after graph optimisation, if they were counted
    emulation: SessionRequest | None = None  # of true FP16, if that gives the answers
    not_emulated: str = ""  # why it does not, although the target computes this FP16 model in FP32


@dataclass(frozen=True)
class OpenStream(Task[OpenedStream]):
    """Open a session, run a first batch, and keep the session for more."""

    handler = "modeltests.model_pair.batch_worker:open_stream"
    reply = OpenedStream
    session: SessionRequest
    input_names: dict[str, str]  # the samples' name for each of its inputs
    first: RunBatch
    decoder: Path | None = None  # the model as the user has it, if the samples are only its tokens
    counts_operators: bool = False  # which takes a session of its own
    emulates_fp16: bool = True  # where the target would compute an FP16 model in FP32
    carried: dict[str, str] = field(default_factory=dict)  # the output of one sample that replaces an input of the next


@dataclass(frozen=True)
class FindOverflow(Task[str]):
    """Describe the first node that overflows in true FP16 on one of these samples, if any does."""

    handler = "modeltests.model_pair.batch_worker:find_overflow"
    reply = str
    model: Path
    inputs: Path
    input_names: dict[str, str]
    folder: Path
    decoder: Path | None = None


@dataclass(frozen=True)
class RunSteps(Task[None]):
    """Write a decoder's logits for the last of these tokens, `at_once` and `in_steps`."""

    handler = "modeltests.model_pair.batch_worker:run_steps"
    reply = type(None)
    session: SessionRequest
    decoder: Path  # the file that describes it, of which the session may run a copy
    tokens: list[int]
    outputs: Path
