"""`modeltests tolerances predict`: what a precision will do to each output, measured on the CPU."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from modeltests.backends.failures import TaskFailed
from modeltests.backends.registry import TARGETS
from modeltests.common.errors import CaseError
from modeltests.common.text import counted
from modeltests.options.settings import Settings
from modeltests.reports.wording import paragraphs, table
from modeltests.results.calibration import Arithmetic, Bound, Calibration
from modeltests.results.tolerances import Tolerances
from modeltests.runner.chosen_pairs import ChosenPairs, open_chosen_pairs
from modeltests.runner.plan import Pair
from modeltests.worker.tasks import Calibrate, ConvertToFp16

log = logging.getLogger(__name__)

_COLUMNS = ["case", "output", "rounds in", "RMS error", "max error", "largest value", "remark"]


@dataclass(frozen=True)
class Prediction:
    """What a precision will do to one output. The figures are absolute, and None if rounding changes its shape."""

    case: str
    output: str
    precision: str
    rms_error: float | None
    max_error: float | None
    largest: float | None
    overflows: bool
    near_ties: int = 0  # how many elements of an integer output may change
    weak: bool = False


def predict(specs: Sequence[str], settings: Settings, arithmetic: Arithmetic) -> Iterator[list[Prediction] | None]:
    """Yield the predictions for each case, or None for a case that cannot be emulated."""
    with open_chosen_pairs(specs, replace(settings, targets=[TARGETS["cpu"]])) as runner:
        for pair in runner.pairs():
            if pair.decision.action == "skip":
                log.info("%s is skipped: %s", pair.case.id, pair.decision.reason)
                continue
            try:
                found = _calibrate(runner, pair, arithmetic)
            except (CaseError, TaskFailed) as error:
                log.error("%s cannot be emulated: %s", pair.case.id, error)
                yield None
            else:
                by_output = zip(found.outputs, zip(*found.bounds.values(), strict=True), strict=True)
                yield [_at_worst(pair.label, name, found.precision, bounds) for name, bounds in by_output]


def _calibrate(runner: ChosenPairs, pair: Pair, arithmetic: Arithmetic) -> Calibration:
    if pair.case.problem:
        raise CaseError(pair.case.problem)
    with runner.open(pair) as session, session.reference() as reference:
        overflows = arithmetic.lowered_to == "fp16"
        if overflows:
            convert = ConvertToFp16(pair.case.plain_model, session.folder / "fp16.onnx", reference.data_sets)
            arithmetic = replace(arithmetic, kept=session.call_on_cpu(convert).kept)
        task = Calibrate(pair.case.plain_model, reference, Tolerances(), arithmetic, session.folder, overflows)
        return session.call_on_cpu(task)


def _at_worst(case: str, output: str, precision: str, bounds: Sequence[Bound | None]) -> Prediction:
    """Take each figure from the data set on which it is largest."""
    known = list(filter(None, bounds))
    overflows = any(bound.overflows for bound in known)
    if len(known) < len(bounds):
        return Prediction(case, output, precision, None, None, None, overflows)
    return Prediction(
        case,
        output,
        precision,
        rms_error=max(bound.rms_error for bound in known),
        max_error=max(bound.max_error for bound in known),
        largest=max(bound.largest for bound in known),
        overflows=overflows,
        near_ties=max((bound.ties.count for bound in known if bound.ties), default=0),
        weak=any(bound.weak for bound in known),
    )


def render_predictions(predictions: Sequence[Prediction]) -> str:
    """Return a row for each output, and a line that counts those that overflow."""
    rows = [[each.case, each.output, each.precision, *_figures(each), _remark(each)] for each in predictions]
    overflowing = sum(each.overflows for each in predictions)
    total = f"{counted(len(predictions), 'output')} predicted"
    if overflowing:
        total += f"; {overflowing} would overflow"
    return paragraphs(table([_COLUMNS, *rows]) if rows else "", f"{total}.")


def _figures(prediction: Prediction) -> list[str]:
    figures = (prediction.rms_error, prediction.max_error, prediction.largest)
    return ["-" if figure is None else f"{figure:.3g}" for figure in figures]


def _remark(prediction: Prediction) -> str:
    if prediction.overflows:
        return "overflows: a value on the way is past 65,504, so the error will be larger"
    if prediction.rms_error is None:
        return "rounding changes its shape"
    if prediction.near_ties:
        return f"{counted(prediction.near_ties, 'value')} may change at a near tie"
    return "rounding is so large that a check proves little" if prediction.weak else ""
