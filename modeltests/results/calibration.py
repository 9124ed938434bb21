"""What an emulation of rounding found out about a case. These records are cached, and cross to the workers."""

from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from modeltests.results.records import KeptNode, OutputCheck
from modeltests.results.tolerances import TABLES, Tolerances

VARIES = "no operator in it is random, yet the CPU provider's answer varies between calls by more than rounding"
WORST_FACTOR = 5.0  # how many times what rounding explains one element's error may be
RMS_FACTOR = 3.0  # likewise for the root mean square of the errors
_SMALL = 0.05  # an output with no larger value is too small for a fixed tolerance
_MOST_SLACK = 0.03  # a bound proves too little if it lets an element move by more than this share of the largest


@dataclass(frozen=True)
class Arithmetic:
    """How a target computes with a model's FP32 tensors."""

    tf32: bool = False  # whether it multiplies matrices in TF32
    lowered_to: str = ""  # "fp16" or "bf16", if it holds them in that type
    converted: bool = True  # whether our conversion lowers them, which leaves some operators in FP32
    lowered_sums: bool = False  # whether it also adds up a matrix product in that type, and not in FP32
    kept: tuple[str, ...] = ()  # the outputs of further nodes that our conversion leaves

    @property
    def reduced(self) -> bool:
        return self.tf32 or bool(self.lowered_to)


@dataclass(frozen=True)
class Conversion:
    """The model that an FP16 target runs in place of a case's."""

    model: Path  # the case's own, if that computes in FP16 already
    kept: tuple[str, ...]  # an output of each node that was left as it is, though it has a kernel for FP16
    at_risk: list[KeptNode] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


PRECISIONS = {
    "fp32": Arithmetic(),
    "tf32": Arithmetic(tf32=True),
    "fp16": Arithmetic(tf32=True, lowered_to="fp16"),
    "bf16": Arithmetic(tf32=True, lowered_to="bf16"),
}


class Role(str, Enum):
    """How the calibrated bound counts in the verdict on an output."""

    BOUND_ONLY = "bound only"  # the fixed tolerance is not used
    EITHER = "either"  # passing it or the fixed tolerance is enough
    EITHER_WITH_WARNING = "either with warning"  # likewise, but a pass that needs it carries a warning
    RECORD_ONLY = "record only"  # the fixed tolerance decides, and the ratio is only recorded
    NONE = "none"


def role_of(output: str | None, tolerances: Tolerances, usual: Role) -> Role:
    """Say how its calibrated bound counts for an output. `usual` is what "auto" means on this target."""
    if (mode := tolerances.of(output).calibrate) == "off":
        return Role.NONE
    if tolerances.is_pinned(output):
        return Role.RECORD_ONLY
    return Role.BOUND_ONLY if mode == "on" else usual


def is_too_wide(check: OutputCheck, tolerances: Tolerances) -> bool:
    """Say whether an output passed a fixed tolerance that is too wide for its values, and that no rule chose."""
    if not check.passed or not check.largest or (check.rounding and check.rounding.decided):
        return False
    if not check.weak and check.largest >= _SMALL:
        return False
    return check.compare not in TABLES and role_of(check.name, tolerances, Role.BOUND_ONLY) is Role.BOUND_ONLY


def is_loose(check: OutputCheck) -> bool:
    """Say whether an output that holds an answer was held to a bound which proves too little about it."""
    if check.trivial:
        return False
    if check.weak or not check.rounding:
        return check.weak
    if check.rounding.decided:
        return check.rounding.slack > _MOST_SLACK
    return bool(check.largest and check.largest < _SMALL and check.atol > _MOST_SLACK * check.largest)


@dataclass(frozen=True)
class Band:
    """The errors that rounding explains: each at most `atol + rtol * |expected|`, and in those units, their RMS."""

    atol: float
    rtol: float = 0.0
    rms: float = 1.0


@dataclass(frozen=True)
class Ties:
    """The elements of an integer output that rounding can change. Arrays are packed as text."""

    count: int
    indices: str
    values: str = ""  # for each run of neighbouring indices, the values that were seen in it
    reach: int = 0  # in place of `values`, for one-byte types: how far an element may move


@dataclass(frozen=True)
class Bound:
    """What rounding does to one output of one data set."""

    bands: list[Band] = field(default_factory=list)  # an output must keep within them all; the first is absolute
    rms_error: float = 0.0  # these two are predictions, and have no margin
    max_error: float = 0.0
    largest: float = 0.0  # of the output's magnitudes
    cosine_distance: float = 0.0  # 1 minus the lowest cosine, for an output that is compared so
    ties: Ties | None = None
    weak: bool = False  # whether rounding is so large that a check proves little
    overflows: bool = False
    slack: float = 0.0  # how far it lets one element move, as a share of the largest


@dataclass(frozen=True)
class Calibration:
    """The bounds of a case: for each data set by name, and each output in the graph's order."""

    precision: str  # the coarsest format that the model meets, as people write it
    bounds: dict[str, list[Bound | None]]
    outputs: list[str]
    reproduces_reference: bool = True  # whether the emulation, with rounding off, gave the expected outputs
    problem: str = ""  # why the model could not be emulated; it then has no bounds
    chosen: list[str] = field(default_factory=list)  # the outputs that jump if rounding flips a choice on their way
