"""The messages between the parent and a worker."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from modeltests.backends.nvidia_libraries import Gpu
from modeltests.backends.session import SessionRequest
from modeltests.backends.targets import Target
from modeltests.results.records import OutputCheck, Status, Timing
from modeltests.results.tolerances import Tolerances

Reply = TypeVar("Reply")


class Task(Generic[Reply]):
    reply: ClassVar[type[Any]]


class TaskFailed(Exception):
    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Facts:
    onnxruntime: str
    build: str
    location: str
    packages: list[str]
    python: str
    numpy: str
    onnx: str
    gpu: Gpu | None = None
    gpu_problem: str = ""
    has_tensorrt: bool = False


@dataclass(frozen=True)
class Survey(Task[Facts]):
    """Say what is installed, and which GPU would be used."""

    reply = Facts
    ask_gpu: bool


@dataclass(frozen=True)
class Trial:
    tf32: bool
    libraries: dict[str, str]


@dataclass(frozen=True)
class Try(Task[Trial]):
    """Run a small model on a target, to prove that it loads."""

    reply = Trial
    target: Target
    options: dict[str, str]


@dataclass(frozen=True)
class Reference:
    data_sets: tuple[Path, ...]
    source: str  # "stored" or "cpu"
    seeded: bool = False
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class MakeReference(Task[Reference]):
    """Write data sets whose outputs come from the CPU provider, with graph optimisation off."""

    reply = Reference
    model: Path
    data_sets: tuple[Path, ...]
    folder: Path


@dataclass(frozen=True)
class Validation:
    outputs: list[OutputCheck]
    placement: dict[str, int]
    warnings: list[str]


@dataclass(frozen=True)
class Validate(Task[Validation]):
    reply = Validation
    session: SessionRequest
    reference: Reference
    tolerances: Tolerances


@dataclass(frozen=True)
class Sampling:
    budget_s: float = 5.0
    runs: int | None = None  # a fixed count, in place of the budget


@dataclass(frozen=True)
class Measurement:
    timing: Timing
    outputs: list[OutputCheck]


@dataclass(frozen=True)
class Measure(Task[Measurement]):
    reply = Measurement
    session: SessionRequest
    reference: Reference
    tolerances: Tolerances
    sampling: Sampling
