"""The messages between the parent and a worker that several features share: probes, references and checks."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from modeltests.backends.build import ImageRecord
from modeltests.backends.plugins.records import Loaded, Source
from modeltests.backends.provider import Gpu
from modeltests.backends.session import Placement, Registration, SessionRequest
from modeltests.backends.targets import Target
from modeltests.results.calibration import Arithmetic, Calibration, Conversion, Role
from modeltests.results.records import (
    Answer,
    Covered,
    CustomOps,
    Drawn,
    NodeCheck,
    OutputCheck,
    WrongNode,
)
from modeltests.results.tolerances import Tolerances
from modeltests.suites.inputs.choices import Choices

Reply = TypeVar("Reply")
BUDGET_S = 60.0  # for computing one case independently
MOST_WRONG_NODES = 5  # that a result names


class Task(Generic[Reply]):
    """A request to a worker, which answers with a `reply`. A feature declares its own in its `tasks.py`."""

    handler: ClassVar[str]  # "module:function", which takes the task and a Progress. Only a worker imports it.
    reply: ClassVar[type[Any]]


class Progress:
    """Says what a task is doing, for the parent's `activity.doing` and for the message of a crash or a timeout.

    It writes to a file, which the parent reads only if it has to. A message would wake it each time.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self("starting the task")

    def __call__(self, phase: str) -> None:
        """Say what the task does from now on."""
        self.phase = phase
        with suppress(OSError):
            os.pwrite(self._descriptor, phase.encode(errors="surrogateescape") + b"\0", 0)


@dataclass(frozen=True)
class Facts:
    """What a worker's interpreter has."""

    onnxruntime: str
    build: str
    location: str
    packages: list[str]
    python: str
    numpy: str
    onnx: str
    gpus: list[Gpu] = field(default_factory=list)  # in CUDA's order
    gpu_problem: str = ""
    installed: list[str] = field(default_factory=list)  # the providers that have their libraries
    image: ImageRecord | None = None
    library_problems: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # by provider, with remedies
    providers: list[str] = field(default_factory=list)  # those that are built in
    plugins: list[Loaded] = field(default_factory=list)  # those that the run names
    custom_ops: list[CustomOps] = field(default_factory=list)  # likewise

    @property
    def gpu(self) -> Gpu | None:
        return self.gpus[0] if self.gpus else None


@dataclass(frozen=True)
class Survey(Task[Facts]):
    """Say what is installed, and which GPU would be used."""

    handler = "modeltests.worker.probe:survey"
    reply = Facts
    ask_gpu: bool
    memo: Path | None = None  # a folder in which the hash of a build may be kept


@dataclass(frozen=True)
class FindPlugins(Task[list[str]]):
    """Name the modules of the plugins that are installed, and load none of them."""

    handler = "modeltests.worker.probe:find_plugins"
    reply = list[str]


@dataclass(frozen=True)
class LoadPlugin(Task[Loaded]):
    """Register a plugin, and list its devices."""

    handler = "modeltests.worker.probe:load_plugin"
    reply = Loaded
    source: Source


@dataclass(frozen=True)
class LoadCustomOps(Task[CustomOps]):
    """Register a module or a library of custom operators, and describe it."""

    handler = "modeltests.worker.probe:load_custom_ops"
    reply = CustomOps
    given: str


@dataclass(frozen=True)
class Trial:
    """What the probe of a target found."""

    tf32: bool
    libraries: dict[str, str]
    gpu: Gpu | None
    took_it: bool = True  # whether the provider ran the small model's node
    writes_context: bool = False


@dataclass(frozen=True)
class Try(Task[Trial]):
    """Run a small model on a target, to prove that it loads."""

    handler = "modeltests.worker.probe:try_target"
    reply = Trial
    target: Target
    options: dict[str, str]
    allow_tf32: bool
    plugin: Registration | None = None
    ask_for_context: bool = False  # whether to see if it writes an EPContext model


@dataclass(frozen=True)
class Reference:
    """The data sets that hold a case's right answers."""

    data_sets: tuple[Path, ...]
    source: str  # "stored", "independent", "cpu", or "original" if from the model that the case's was compiled from
    drawn: Drawn | None = None  # if the case came with no inputs
    warnings: list[str] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)  # of the first data sets, unless they were stored
    covered: Covered | None = None
    wrong_on_cpu: NodeCheck | None = None  # if this build's CPU provider disagrees, and has a wrong node
    unstored: int = 0  # how many outputs its stored data sets lack, in all

    @property
    def is_independent(self) -> bool:
        """Whether any of its nodes was computed independently of the runtime."""
        return bool(self.covered and self.covered.nodes)

    def largest_bytes(self) -> int:
        """Give the size of the files of its largest data set."""
        with suppress(OSError):  # whoever reads it says what is wrong
            files = (each.iterdir() if each.is_dir() else [each] for each in self.data_sets)
            return max((sum(path.stat().st_size for path in own) for own in files), default=0)
        return 0


@dataclass(frozen=True)
class MakeReference(Task[Reference]):
    """Write data sets whose outputs come from the CPU provider, with graph optimisation off."""

    handler = "modeltests.accuracy.reference.task:make_reference"
    reply = Reference
    model: Path
    data_sets: tuple[Path, ...]
    folder: Path
    batch: int | None = None
    draws: Choices = field(default_factory=Choices)
    further: bool = False  # whether to make the further draws of --deep, to go with `data_sets`
    free_bytes: int | None = None  # of memory, for a decoder's cache


@dataclass(frozen=True)
class KeepStored(Task[list[str]]):
    """Name the outputs that each stored data set lacks, and write those that it has into one that was `made` for it."""

    handler = "modeltests.accuracy.reference.stored:keep_stored"
    reply = list[str]
    model: Path
    data_sets: tuple[Path, ...]
    made: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Evaluate(Task[Covered]):
    """Compute the outputs of these data sets independently, into folders that are numbered from 0."""

    handler = "modeltests.accuracy.reference.independent:evaluate"
    reply = Covered
    model: Path
    data_sets: tuple[Path, ...]
    folder: Path
    budget_s: float


@dataclass(frozen=True)
class FindDisputes(Task[list[Path]]):
    """List the data sets whose outputs disagree with those that `Evaluate` wrote."""

    handler = "modeltests.accuracy.reference.independent:find_disputes"
    reply = list[Path]
    model: Path
    data_sets: tuple[Path, ...]
    folder: Path
    tolerances: Tolerances


@dataclass(frozen=True)
class ConvertToFp16(Task[Conversion]):
    """Convert a model, but for the nodes that would overflow or vanish on these data sets."""

    handler = "modeltests.accuracy.fp16.task:convert_to_fp16"
    reply = Conversion
    model: Path
    destination: Path
    data_sets: tuple[Path, ...]


@dataclass(frozen=True)
class RequireFp16(Task[list[str]]):
    """Refuse a model that is given as the one in FP16 and computes nothing in it. The reply is the warnings."""

    handler = "modeltests.accuracy.fp16.task:require_fp16"
    reply = list[str]
    model: Path


@dataclass(frozen=True)
class Keep:
    """Where outputs that are wrong are written."""

    folder: Path
    most_bytes: int


@dataclass(frozen=True)
class Check:
    """What outputs are checked against."""

    reference: Reference
    tolerances: Tolerances
    cast_floats: bool = False  # for a list's own FP16 model, whose ports may be FP16 while the data is FP32
    keep: Keep | None = None
    calibration: Calibration | None = None
    role: Role = Role.RECORD_ONLY  # of that calibration, for the outputs whose `calibrate` is "auto"
    model: Path | None = None  # whose graph shows whether the outputs are detections
    repeats: bool = False  # whether each data set is run many times, to find a race
    timed: int = 0  # the place of the data set that a timing takes


@dataclass(frozen=True)
class Calibrate(Task[Calibration]):
    """Emulate a target's rounding on every data set, and bound the error of every output."""

    handler = "modeltests.accuracy.calibration.task:calibrate"
    reply = Calibration
    model: Path
    reference: Reference
    tolerances: Tolerances  # for the methods by which the outputs are compared
    arithmetic: Arithmetic
    folder: Path
    find_overflows: bool = False


@dataclass(frozen=True)
class Start:
    """How long a session took to give its first answer."""

    session_creation_ms: float
    first_inference_ms: float

    @property
    def seconds(self) -> float:
        return (self.session_creation_ms + self.first_inference_ms) / 1000


@dataclass(frozen=True)
class Validation:
    """What a worker saw as it ran every data set."""

    outputs: list[OutputCheck]
    placement: Placement
    warnings: list[str]
    session: SessionRequest  # with the profiles that were used, so that timing finds the same engine
    start: Start
    other_floats: bool = False  # whether the data is stored in another float type than the model's


@dataclass(frozen=True)
class Validate(Task[Validation]):
    """Run every data set, and check every output."""

    handler = "modeltests.accuracy.validation:validate"
    reply = Validation
    session: SessionRequest
    check: Check


@dataclass(frozen=True)
class CheckNodes(Task[NodeCheck]):
    """Recompute each node on the CPU from the target's own inputs to it, and hold it to one operator's rounding."""

    handler = "modeltests.accuracy.nodes.task:check_nodes"
    reply = NodeCheck
    session: SessionRequest
    check: Check
    arithmetic: Arithmetic
    budget_s: float  # it starts no further data set that would end later
    outputs_pass: bool = True
    deep: bool = True  # whether each is computed independently too, and they must add up to the CPU provider's outputs


@dataclass(frozen=True)
class Followed:
    """What came of following a target's choices."""

    check: Check | None  # that suits them; None if the CPU provider contradicts the independent answer
    wrong: list[WrongNode] = field(default_factory=list)
    proven: bool = False  # whether a wrong value to choose from would have failed
    loose: bool = False  # whether the bound of some of those values proves too little


@dataclass(frozen=True)
class FollowChoices(Task[Followed]):
    """Judge each choice that a model makes on a target, and make a check in which the CPU chooses alike."""

    handler = "modeltests.accuracy.choices.task:follow_choices"
    reply = Followed
    session: SessionRequest
    model: Path  # before any conversion of ours
    conversion: Conversion | None
    check: Check
    arithmetic: Arithmetic
    folder: Path


@dataclass
class Observation:
    """What an experiment showed. Each field holds for every data set."""

    passes: bool = True
    like_the_first: bool = True  # whether it agrees with the first experiment; the rest are of that one only
    repeats: bool = True
    passes_as_rows: bool = True
    answers_of: str = ""  # another data set, whose stored outputs a failing one gave


@dataclass(frozen=True)
class Experiment(Task[Observation]):
    """Run a case in another way. The first keeps its outputs, for the later ones to be compared with."""

    handler = "modeltests.accuracy.experiment:experiment"
    reply = Observation
    session: SessionRequest
    check: Check
    first_outputs: Path
    first: bool
    evaluator: bool  # the independent one, in place of the session
