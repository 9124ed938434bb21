"""Compare two tensors of one shape and type, element by element, a cache-sized piece at a time."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeltests.results.tolerances import Tolerance

Tensor = NDArray[Any]
CHUNK = 1 << 15
MOST_SHOWN = 8  # of the worst elements
_BORDER = 1e-4  # a share of the tolerance this near to 1 is too close to call in float32
SAFE = (1e-15, 1e15)  # values whose squares float32 can hold and add up


@dataclass(frozen=True)
class Difference:
    """How two values differ. `worst` describes the worst element, and is empty exactly when they agree."""

    total: int
    differing: int = 0
    max_abs_error: float = 0.0
    tolerance_used: float = 0.0
    non_finite: int = 0  # where a number was expected
    worst: str = ""
    counted: bool = True  # whether `worst` should be followed by how many differ
    mean_abs_error: float | None = None  # these three are over the elements that are finite on both sides
    cosine: float | None = None
    largest: float | None = None  # of the expected magnitudes
    expected_non_finite: int = 0
    worst_pieces: tuple[int, ...] = ()  # where those start that hold the worst elements
    note: str = ""  # what a method such as "outliers" let through

    @property
    def passed(self) -> bool:
        return not self.worst

    @property
    def identical(self) -> bool:
        """Whether the two differ in no more than their last bits."""
        return self.passed and self.max_abs_error <= 1e-6 * (self.largest or 0.0)


@functools.cache
def is_float(dtype: np.dtype[Any]) -> bool:
    """Say whether a type holds real or complex floats."""
    return dtype.kind in "fc" or "float" in dtype.name  # bfloat16 and float8 are not of numpy's own kinds


def flat(tensor: Tensor) -> Tensor:
    """Return the tensor as one row, in which a complex number counts as its two parts."""
    tensor = tensor.reshape(-1)
    return np.ascontiguousarray(tensor).view(tensor.real.dtype) if tensor.dtype.kind == "c" else tensor


def pieces(expected: Tensor, actual: Tensor) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Yield matching pieces of two flat tensors, each pair with the index at which it starts."""
    for start in range(0, expected.size, CHUNK):
        yield start, expected[start : start + CHUNK], actual[start : start + CHUNK]


def compare_tensors(expected: Tensor, actual: Tensor, tolerance: Tolerance) -> Difference:
    """Compare floats within the tolerance, and any other type exactly."""
    expected, actual = flat(expected), flat(actual)
    if is_float(expected.dtype):
        with np.errstate(all="ignore"):
            return _compare_floats(expected, actual, tolerance)
    return _compare_exactly(expected, actual)


def errors(want: Tensor, got: Tensor, tolerance: Tolerance) -> tuple[Tensor, Tensor]:
    """Return each element's error, and its share of the tolerance, in float64. Equal non-finite values agree."""
    with np.errstate(all="ignore"):
        want, got = want.astype(np.float64), got.astype(np.float64)
        error = np.abs(want - got)
        allowed = tolerance.atol + tolerance.rtol * np.abs(want)
        if (special := ~np.isfinite(error)).any():
            same = (want == got) | (np.isnan(want) & np.isnan(got))
            error[special], allowed[special] = np.where(same[special], 0.0, np.inf), 0.0
        used = np.where(error == 0, 0.0, error / allowed)
        return error, np.where(error > allowed, np.maximum(used, np.nextafter(1, 2)), used)


def share_used(want: float, got: float, tolerance: Tolerance) -> float:
    """Return the share of the tolerance that one element's error takes, as `errors` does for many."""
    error, allowed = abs(want - got), tolerance.atol + tolerance.rtol * abs(want)
    if not math.isfinite(error):
        return 0.0 if want == got or (math.isnan(want) and math.isnan(got)) else math.inf
    if error > allowed:
        return max(error / allowed, math.nextafter(1, 2)) if allowed else math.inf
    return error / allowed if error else 0.0


class _Piece(NamedTuple):
    differing: int
    worst: tuple[float, float, int]  # share of the tolerance used, error, minus the index
    max_error: float
    largest: float
    sums: tuple[float, float, float, float]  # of the errors, then the products e.e, e.d and d.d, where d = e - a
    finite: int
    non_finite: int = 0
    expected_non_finite: int = 0


def _compare_floats(expected: Tensor, actual: Tensor, tolerance: Tolerance) -> Difference:
    if not expected.size:
        return Difference(0)
    parts = [_in_own_precision(*each, tolerance) or _in_float64(*each, tolerance) for each in pieces(expected, actual)]
    differing, finite = sum(part.differing for part in parts), sum(part.finite for part in parts)
    worst_indices = [-worst[2] for worst in sorted([part.worst for part in parts], reverse=True)[:MOST_SHOWN]]
    index = worst_indices[0]
    used = share_used(float(expected[index]), float(actual[index]), tolerance)
    error_sum, ee, ed, dd = map(sum, zip(*(part.sums for part in parts), strict=True))
    lengths = math.sqrt(ee) * math.sqrt(max(0.0, ee - 2 * ed + dd))
    return Difference(
        total=expected.size,
        differing=differing,
        max_abs_error=max(part.max_error for part in parts),
        tolerance_used=used,
        non_finite=sum(part.non_finite for part in parts),
        worst=_describe(expected, actual, index, tolerance) if differing else "",
        mean_abs_error=error_sum / finite if finite else None,
        cosine=max(-1.0, min(1.0, (ee - ed) / lengths)) if 0 < lengths < math.inf else None,
        largest=max(part.largest for part in parts),
        worst_pieces=tuple(each // CHUNK * CHUNK for each in worst_indices),
        expected_non_finite=sum(part.expected_non_finite for part in parts),
    )


def _in_own_precision(start: int, want: Tensor, got: Tensor, tolerance: Tolerance) -> _Piece | None:
    """Compare a piece quickly, without widening it. Return None wherever float64 might give another verdict."""
    if want.dtype != np.float64:
        want, got = want.astype(np.float32, copy=False), got.astype(np.float32, copy=False)
    difference, allowed = want - got, np.abs(want)
    error, largest = np.abs(difference), float(allowed.max())
    max_error = float(error.max())
    if not (SAFE[0] < largest < SAFE[1] and max_error < SAFE[1]):
        return None
    allowed *= tolerance.rtol
    allowed += tolerance.atol
    if tolerance.atol < SAFE[0] and allowed.min() < SAFE[0] and max_error:
        return None
    used = np.divide(error, allowed, out=allowed) if max_error else error
    index, differing = int(used.argmax()), 0
    if used[index] > 1 - _BORDER:
        differing = int(np.count_nonzero(used > 1 + _BORDER))
        near = np.flatnonzero((used > 1 - _BORDER) & (used <= 1 + _BORDER))
        if used[index] <= 1 + _BORDER:
            return None
        differing += int(np.count_nonzero(errors(want[near], got[near], tolerance)[1] > 1)) if near.size else 0
    sums = (float(error.sum()), float(want @ want), float(want @ difference), float(difference @ difference))
    worst = (float(used[index]), float(error[index]), -start - index)
    return _Piece(differing, worst, max_error, largest, sums, want.size)


def _in_float64(start: int, want: Tensor, got: Tensor, tolerance: Tolerance) -> _Piece:
    want, got = want.astype(np.float64), got.astype(np.float64)
    error, used = errors(want, got, tolerance)
    index = int(np.where(used == used.max(), error, -1.0).argmax())
    numbers = np.isfinite(want)
    finite = numbers & np.isfinite(got)
    kept, difference = want[finite], want[finite] - got[finite]
    return _Piece(
        differing=int(np.count_nonzero(used > 1)),
        worst=(float(used[index]), float(error[index]), -start - index),
        max_error=float(error.max()),
        largest=float(np.abs(want[numbers]).max(initial=0)),
        sums=(float(error[finite].sum()), float(kept @ kept), float(kept @ difference), float(difference @ difference)),
        finite=kept.size,
        non_finite=int(np.count_nonzero(numbers)) - kept.size,
        expected_non_finite=int(np.count_nonzero(~numbers)),
    )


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
    differing, worst = 0, (0.0, 0)  # the error, and minus the index
    for start, want, got in pieces(expected, actual):
        if (wrong := np.flatnonzero(want != got)).size:
            differing += wrong.size
            if expected.dtype.kind in "OSU":
                worst = max(worst, (math.inf, -start - int(wrong[0])))
            else:
                sizes = np.abs(want[wrong].astype(np.float64) - got[wrong].astype(np.float64))
                worst = max(worst, (max(1.0, float(sizes.max())), -start - int(wrong[sizes.argmax()])))
    if not differing:
        return Difference(expected.size)
    text = f"expected {expected.item(-worst[1])!r}, got {actual.item(-worst[1])!r} idx={-worst[1]}"
    return Difference(expected.size, differing, worst[0], math.inf, worst=text)
