"""Compare two tensors of one shape and type, element by element."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeltests.results.tolerances import Tolerance

Tensor = NDArray[Any]
_CHUNK = 1 << 16  # elements at a time, so that a large output needs no large temporaries


@dataclass(frozen=True)
class Difference:
    """How two values differ. They agree exactly when `worst` is empty."""

    total: int
    differing: int = 0
    max_abs_error: float = 0.0
    tolerance_used: float = 0.0
    non_finite: int = 0
    worst: str = ""
    comparable: bool = True  # False when the shapes or types leave no elements to set side by side


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fc" or "float" in dtype.name  # bfloat16 and float8 are not of numpy's own kinds


def compare_tensors(expected: Tensor, actual: Tensor, tolerance: Tolerance) -> Difference:
    expected, actual = expected.reshape(-1), actual.reshape(-1)
    if expected.dtype.kind == "c":
        parts = expected.real.dtype
        expected, actual = (
            np.ascontiguousarray(expected).view(parts),
            np.ascontiguousarray(actual).view(parts),
        )
    if is_float(expected.dtype):
        with np.errstate(all="ignore"):
            return _compare_floats(expected, actual, tolerance)
    return _compare_exactly(expected, actual)


def _compare_floats(expected: Tensor, actual: Tensor, tolerance: Tolerance) -> Difference:
    differing = non_finite = 0
    max_error = 0.0
    worst = (0.0, 0.0, 0)  # share of the tolerance used, error, minus the index
    for start in range(0, expected.size, _CHUNK):
        want = expected[start : start + _CHUNK].astype(np.float64)
        got = actual[start : start + _CHUNK].astype(np.float64)
        error = np.abs(want - got)
        allowed = tolerance.atol + tolerance.rtol * np.abs(want)
        special = ~np.isfinite(error)
        if special.any():
            same = (want == got) | (np.isnan(want) & np.isnan(got))
            error[special] = np.where(same[special], 0.0, np.inf)
            allowed[special] = 0.0
            non_finite += int(np.count_nonzero(np.isfinite(want) & ~np.isfinite(got)))
        differing += int(np.count_nonzero(error > allowed))
        max_error = max(max_error, float(error.max()))
        used = np.where(error == 0, 0.0, error / allowed)
        index = int(np.where(used == used.max(), error, -1.0).argmax())
        worst = max(worst, (float(used[index]), float(error[index]), -(start + index)))
    text = _describe(expected, actual, -worst[2], tolerance) if differing else ""
    return Difference(expected.size, differing, max_error, worst[0], non_finite, text)


def _describe(expected: Tensor, actual: Tensor, index: int, tolerance: Tolerance) -> str:
    want, got = float(expected[index]), float(actual[index])
    allowed = tolerance.atol + tolerance.rtol * abs(want) if math.isfinite(want) else 0.0
    return (
        f"expected {want:g} ({_bits(expected, index)}), got {got:g} ({_bits(actual, index)}), "
        f"diff: {abs(want - got):g}, tol={allowed:g} idx={index}"
    )


def _bits(tensor: Tensor, index: int) -> str:
    return f"{int(tensor[index : index + 1].copy().view(f'u{tensor.itemsize}')[0]):0{2 * tensor.itemsize}x}"


def _compare_exactly(expected: Tensor, actual: Tensor) -> Difference:
    wrong = np.flatnonzero(expected != actual)
    if not wrong.size:
        return Difference(expected.size)
    index, max_error = int(wrong[0]), math.inf
    if expected.dtype.kind not in "OSU":
        errors = np.abs(expected[wrong].astype(np.float64) - actual[wrong].astype(np.float64))
        index, max_error = int(wrong[errors.argmax()]), max(1.0, float(errors.max()))
    text = f"expected {expected.item(index)!r}, got {actual.item(index)!r} idx={index}"
    return Difference(expected.size, wrong.size, max_error, math.inf, worst=text)
