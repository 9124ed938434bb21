"""The huge negative values with which a mask fills a tensor. Their rounding would hide any error in the others."""

from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor, is_float

MASK = 1e4  # the least size of the fill of an attention mask
FILL_RTOL = 2.0**-6  # how far a fill may be off
_FP16_LOWEST = np.finfo(np.float16).min


def fills_in(value: Any) -> Tensor | None:
    """Mark the fills, or return None unless there are some, and every other element is far smaller."""
    if not (isinstance(value, np.ndarray) and is_float(value.dtype) and value.dtype.kind != "c"):
        return None
    wide = value if value.itemsize >= 4 else value.astype(np.float32)
    fills = np.asarray(wide <= -0.9 * MASK)
    return fills if fills.any() and not (~fills & (np.abs(wide) >= 0.1 * MASK)).any() else None


def fills_among_values(value: Any) -> Tensor | None:
    """Mark the fills as `fills_in` does, unless there is nothing else: then they are the output's real values."""
    return None if (fills := fills_in(value)) is None or fills.all() else fills


def without_fills(fills: Tensor | None, value: Any) -> Any:
    """Put zeros in place of the marked elements."""
    if fills is None or fills.shape != getattr(value, "shape", None):
        return value
    return np.where(fills, np.zeros((), value.dtype), value)


def with_expected_fills(expected: Any, actual: Any) -> Any:
    """Return `actual` with the expected value in place of each fill that is near it, or is clamped by FP16."""
    fills = fills_among_values(expected)
    if (
        fills is None
        or not isinstance(actual, np.ndarray)
        or (actual.shape, actual.dtype) != (fills.shape, expected.dtype)
    ):
        return actual
    near = np.isclose(actual.astype(np.float64), expected.astype(np.float64), FILL_RTOL, 0)
    near |= (actual == _FP16_LOWEST) & (expected <= _FP16_LOWEST)
    return np.where(fills & near, expected, actual)
