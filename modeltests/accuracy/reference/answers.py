"""Reduce an output to the few numbers that a result keeps of it."""

import functools
from typing import Any

import numpy as np

from modeltests.accuracy.calibration.bounds import floats_of
from modeltests.accuracy.comparing.elementwise import CHUNK, Tensor, flat
from modeltests.accuracy.comparing.fills import fills_among_values, without_fills
from modeltests.common.codec import digest
from modeltests.results.records import Answer

_SUMS = 8
_HUGE = 1e100  # values are clipped to this, so that no square overflows


def summarise_answer(data_set: str, name: str, inputs: str, value: Any, *, jumps: bool) -> Answer | None:
    """Summarise an output, or return None if it holds nothing to add up. One that `jumps` is sorted first."""
    if (row := _numbers(value)) is None or not row.size:
        return None
    row = without_fills(fills_among_values(row), row)
    row = np.sort(row) if jumps else row
    sums, squares = np.zeros(_SUMS), 0.0
    for number, start in enumerate(range(0, row.size, CHUNK)):
        piece = np.nan_to_num(row[start : start + CHUNK].astype(np.float64), posinf=0, neginf=0).clip(-_HUGE, _HUGE)
        sums += _signs()[:, : piece.size] @ np.roll(piece, number)  # so that equal pieces do not get equal signs
        squares += float(piece @ piece)
    scale = row.size**-0.5
    shape = list(getattr(value, "shape", row.shape))
    rounded = [float(f"{each * scale:.6g}") for each in (squares**0.5, *sums)]
    return Answer(data_set, name, inputs, shape, rounded[0], rounded[1:], jumps)


def _numbers(value: Any) -> Tensor | None:
    if isinstance(value, np.ndarray) and value.dtype.kind in "OSU":
        return np.array([int(digest(str(text))[:4], 16) for text in value.flat])
    if isinstance(value, np.ndarray) and value.dtype.kind in "iub":
        return flat(value)
    return floats_of(value)


@functools.cache
def _signs() -> Tensor:
    return np.random.RandomState(0).choice((-1.0, 1.0), (_SUMS, CHUNK))  # the same in every version of numpy
