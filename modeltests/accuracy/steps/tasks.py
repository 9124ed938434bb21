"""What the check of a model's steps asks of a worker, and what it gets back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modeltests.backends.session import SessionRequest
from modeltests.results.calibration import Arithmetic, Calibration
from modeltests.results.records import Cause, OutputCheck
from modeltests.suites.inputs.choices import Choices
from modeltests.worker.tasks import Check, Task

# The ways of calling a model, each of which must give the same answers.
ALONE, PADDED, SHARED, AT_ONCE = "step by step", "in a padded batch", "in a shared buffer", "all at once"


@dataclass(frozen=True)
class StepInputs:
    """All that decides what a model is fed."""

    model: Path
    draws: Choices
    data_sets: tuple[Path, ...] = ()  # the stored ones, which a streaming model is fed in turn


@dataclass(frozen=True)
class StepAnswer:
    """The right outputs of every step, in a file."""

    inputs: StepInputs
    file: Path
    source: str  # "independent" or "cpu"
    in_one_call: bool  # whether they were computed all at once, which no fault of a cache can spoil
    ways: list[str]
    prompt: int  # tokens; 0 for a streaming model
    steps: int  # after the first call
    gap: str = ""  # why a wrong export would give this answer too, although the model can answer all at once


@dataclass(frozen=True)
class AnswerSteps(Task[StepAnswer]):
    """Compute the right outputs of every step."""

    handler = "modeltests.accuracy.steps.answers:answer_steps"
    reply = StepAnswer
    inputs: StepInputs
    folder: Path
    budget_s: float


@dataclass(frozen=True)
class CalibrateSteps(Task[Calibration]):
    """Emulate a target's rounding on the calls that gave an answer, and bound each output."""

    handler = "modeltests.accuracy.steps.answers:calibrate_steps"
    reply = Calibration
    answer: StepAnswer
    check: Check
    arithmetic: Arithmetic
    folder: Path


@dataclass(frozen=True)
class SeenSteps:
    """The checks of each way that was tried. If there is a wrong step, the last way's checks end with that step."""

    checks: dict[str, list[OutputCheck]]
    wrong_step: int | None = None  # 0 is the first call


@dataclass(frozen=True)
class CheckSteps(Task[SeenSteps]):
    """Step a model on its target in each way, until one goes wrong. The wrong outputs go to `wrong_outputs`."""

    handler = "modeltests.accuracy.steps.checking:check_steps"
    reply = SeenSteps
    answer: StepAnswer
    session: SessionRequest
    check: Check
    wrong_outputs: Path


@dataclass(frozen=True)
class WriteSteps(Task[list[dict[str, Any]]]):
    """Write the calls up to a wrong step into a bundle's folder, and describe each as its case.json does."""

    handler = "modeltests.accuracy.steps.packing:write_steps"
    reply = list[dict[str, Any]]
    answer: StepAnswer
    way: str
    step: int
    wrong: list[str]  # the outputs to expect of the last call
    folder: Path


@dataclass(frozen=True)
class BlameStep(Task[list[Cause]]):
    """Step the independent evaluator as the target was stepped, and see whose outputs it gives."""

    handler = "modeltests.accuracy.steps.answers:blame_step"
    reply = list[Cause]
    answer: StepAnswer
    model: Path  # the export that the target ran, before any conversion of ours
    way: str
    step: int
    wrong_outputs: Path
    budget_s: float
