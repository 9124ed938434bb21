"""What `modeltests record` asks of a worker, and what it gets back."""

from dataclasses import dataclass
from pathlib import Path

from modeltests.backends.session import Placement, SessionRequest
from modeltests.suites.inputs.choices import Choices
from modeltests.worker.tasks import Task


@dataclass(frozen=True)
class Recording:
    """What a worker saw as it recorded data sets."""

    placement: Placement
    warnings: list[str]
    sources: list[Path]  # for each data set that it wrote from stored inputs, where those lie
    drawn: dict[str, dict[str, str]]  # for each that it drew, by its name: what each input is


@dataclass(frozen=True)
class Record(Task[Recording]):
    """Write data sets, in folders numbered from 0: stored inputs, or else drawn ones, with a target's outputs."""

    handler = "modeltests.runner.record.recording:record"
    reply = Recording
    session: SessionRequest
    inputs: tuple[Path, ...]
    seed: int | None
    draws: Choices
    folder: Path
