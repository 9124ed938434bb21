"""What `modeltests tolerances predict` prints."""

from collections.abc import Sequence

from modeltests.common.text import counted
from modeltests.reports.wording import paragraphs, table
from modeltests.results.calibration import Prediction

_COLUMNS = ["case", "output", "rounds in", "RMS error", "max error", "largest value", "remark"]


def render(predictions: Sequence[Prediction]) -> str:
    """Return a row for each output, and a line that counts those that overflow."""
    rows = [[each.case, each.output, each.precision, *_figures(each), _remark(each)] for each in predictions]
    overflowing = sum(each.overflows for each in predictions)
    total = f"{counted(len(predictions), 'output')} predicted{f'; {overflowing} would overflow' * bool(overflowing)}."
    return paragraphs(table([_COLUMNS, *rows]) if rows else "", total)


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
    return "rounding is so large that a check proves little" * prediction.weak
