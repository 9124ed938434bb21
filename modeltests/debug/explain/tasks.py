"""What `modeltests explain` asks of a worker, and what it gets back."""

from dataclasses import dataclass, field
from pathlib import Path

from modeltests.backends.session import SessionRequest
from modeltests.results.calibration import Arithmetic, Calibration, Conversion, Role
from modeltests.results.tolerances import Tolerances
from modeltests.worker.tasks import Task


@dataclass(frozen=True)
class Step:
    """The error in one tensor, as a share of the reference's largest value. It is None where it is not finite."""

    node: str
    op_type: str
    tensor: str
    error: float | None  # in a whole run
    own_error: float | None  # when the node is given the reference's inputs


@dataclass(frozen=True)
class Explanation:
    """Where a mismatch starts, of what kind it is, and how the error grows from there."""

    cause: str = ""  # node, overflow, rounding, fusion, error, data, base, steps, none or unknown
    node: str | None = None
    op_type: str | None = None
    tensor: str | None = None
    nodes: list[str] = field(default_factory=list)  # of a fusion
    also: list[str] = field(default_factory=list)  # later nodes that are wrong by themselves
    data_set: str | None = None
    mismatch: str | None = None
    tensors: int = 0  # that the target's model makes; `growth` has those that the reference makes too
    growth: list[Step] = field(default_factory=list)
    sub_model_nodes: int | None = None
    suite: str | None = None
    reproduce: str | None = None
    finding: str | None = None  # what the check of each node said of this one, if that is how it was found
    right: str | None = None  # "base" or "new": the one of two builds that gives the independent answer


@dataclass(frozen=True)
class Expose(Task[list[str]]):
    """Save every tensor of a model on one data set into a folder, and reply with their names."""

    handler = "modeltests.debug.explain.search:expose"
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
    conversion: Conversion | None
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
