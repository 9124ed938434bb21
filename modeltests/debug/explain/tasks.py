"""What `modeltests explain` asks of a worker, and what it gets back."""

from dataclasses import dataclass
from pathlib import Path

from modeltests.backends.session import SessionRequest
from modeltests.debug.explain.records import Explanation
from modeltests.results.calibration import Arithmetic, Calibration, Role
from modeltests.results.tolerances import Tolerances
from modeltests.worker.tasks import Task


@dataclass(frozen=True)
class Expose(Task[list[str]]):
    """Save every tensor of a model on one data set into a folder, and reply with their names."""

    handler = "modeltests.debug.explain.base:expose"
    reply = list[str]
    model: Path
    data_set: Path
    folder: Path


@dataclass(frozen=True)
class Explain(Task[Explanation]):
    """Search for the first node that goes wrong."""

    handler = "modeltests.debug.explain.search:explain"
    reply = Explanation
    session: SessionRequest
    convert_to_fp16: bool
    reduced_precision: bool
    reference_model: Path
    data_sets: tuple[Path, ...]
    stored: bool  # whether the data sets' outputs came with the model
    tolerances: Tolerances
    folder: Path  # for the smallest model that fails
    calibration: Calibration | None = None
    role: Role = Role.RECORD_ONLY
    arithmetic: Arithmetic | None = None  # for the check of each node, which needs the reference to be the same model
    deep: bool = False  # whether to make that check even if the outputs pass
    base_tensors: tuple[Path, list[str]] | None = None  # another build's, from Expose, for the only data set
