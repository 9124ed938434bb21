"""Methods that judge one float tensor by less than all of its elements: top-k, cosine and outliers.

Each starts from the elementwise comparison, and keeps its figures. None lets a NaN or an infinity through.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from modeltests.accuracy.comparing.elementwise import CHUNK, SAFE, Difference, Tensor, compare_tensors, errors, is_float
from modeltests.results.tolerances import Tolerance

_FEW = 16

Method = Callable[[Tensor, Tensor, Tolerance, Difference], Difference]


def compare_by_method(expected: Tensor, actual: Tensor, tolerance: Tolerance) -> Difference:
    """Compare two tensors by the tolerance's method, or element by element where that method cannot apply."""
    found, method = compare_tensors(expected, actual, tolerance), METHODS.get(tolerance.compare)
    if not (method and is_float(expected.dtype) and expected.dtype.kind != "c" and expected.size > 1):
        return found
    if found.non_finite or (found.expected_non_finite and found.max_abs_error == np.inf):
        return found
    if tolerance.compare != "outliers" and class_axis(expected.shape, tolerance) is None:
        return replace(found, note=f"it has no axis for {tolerance.compare}, so it is compared element by element")
    with np.errstate(all="ignore"):
        return method(expected, actual, tolerance, found)


def class_axis(shape: tuple[int, ...], tolerance: Tolerance) -> int | None:
    """Choose the axis of classes: the rule's, else C of [N,C,H,W], else the last longer than 1 that is no batch."""
    if tolerance.axis is not None:
        axes = [tolerance.axis]
    else:
        axes = [1] if len(shape) == 4 and shape[1] > 1 else list(range(len(shape) - 1, 0, -1)) or [0]
    return next((axis for axis in axes if axis < len(shape) and shape[axis] > 1), None)


def vectors(expected: Tensor, actual: Tensor, tolerance: Tolerance) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Yield both sides' rows along the class axis, in batches, each with the number of its first row."""
    axis = class_axis(expected.shape, tolerance) or 0
    width, expected, actual = expected.shape[axis], np.moveaxis(expected, axis, -1), np.moveaxis(actual, axis, -1)
    want, got, step = expected.reshape(-1, width), actual.reshape(-1, width), max(1, 4 * CHUNK // width)
    wide = np.float64 if expected.itemsize > 4 else np.float32
    for start in range(0, len(want), step):
        rows = slice(start, start + step)
        yield start, want[rows].astype(wide, copy=False), got[rows].astype(wide, copy=False)


def _top_k(expected: Tensor, actual: Tensor, tolerance: Tolerance, found: Difference) -> Difference:
    """Require the class at each of the first k places to be the expected one, or to tie with it within tolerance."""
    total = differing = 0
    worst, text = 0.0, ""
    for start, want, got in vectors(expected, actual, tolerance):
        if found.expected_non_finite:
            want, got = np.where(np.isnan(want), -np.inf, want), np.where(np.isnan(got), -np.inf, got)
        k = min(tolerance.k, want.shape[1])
        right, leaders = _highest(want, k), _highest(got, min(k + 1, want.shape[1]))
        chosen, led = leaders[:, :k], np.take_along_axis(got, leaders, 1)
        if (tied := (led[:, 1:] == led[:, :-1]).any(axis=1)).any():  # it has not ranked these, so take the worst order
            chosen[tied] = np.lexsort((want[tied], -got[tied]), axis=1)[:, :k]
        scores = np.take_along_axis(want, right, 1), np.take_along_axis(want, chosen, 1)
        used = errors(*scores, tolerance)[1]
        total, differing = total + len(want), differing + int((used > 1).any(axis=1).sum())
        worst = max(worst, float(used.max()))
        if not text and (used > 1).any():
            row, place = np.argwhere(used > 1)[0]
            wanted, given = (f"class {each[row, place]}" for each in (right, chosen))
            text = f"top-{tolerance.k} of row {start + row}: expected {wanted} at place {place + 1}, got {given}"
            text += f", whose expected score is {scores[1][row, place]:g} against {scores[0][row, place]:g}"
    return replace(found, total=total, differing=differing, tolerance_used=worst, worst=text)


def _highest(rows: Tensor, count: int) -> Tensor:
    """Return each row's best indices, best first. A few passes for the maximum are much faster than a sort."""
    if count > _FEW or np.isneginf(rows.min()):
        return np.argsort(-rows, axis=1, kind="stable")[:, :count]
    rows, indices = rows.copy(), np.empty((len(rows), count), int)
    for place in range(count):
        indices[:, place] = rows.argmax(axis=1)
        rows[np.arange(len(rows)), indices[:, place]] = -np.inf
    return indices


def _cosines(want: Tensor, got: Tensor) -> Tensor:
    """Compute each row's cosine from the difference, which keeps the digits near 1. Extreme rows go a slower way."""
    ee, aa, dd = (np.einsum("ij,ij->i", rows, rows).astype(np.float64) for rows in (want, got, want - got))
    cosines = 1 - (dd - (np.sqrt(ee) - np.sqrt(aa)) ** 2) / (2 * np.sqrt(ee * aa))
    if (odd := ~((ee > SAFE[0]) & (ee < SAFE[1]) & (aa > ee / 4) & (aa < 4 * ee))).any():
        first, second = _directions(want[odd].astype(np.float64)), _directions(got[odd].astype(np.float64))
        cosines[odd] = np.where((first == second).all(axis=1), 1.0, np.einsum("ij,ij->i", first, second))
    return np.asarray(cosines)


def _cosine(expected: Tensor, actual: Tensor, tolerance: Tolerance, found: Difference) -> Difference:
    total = differing = 0
    lowest = (np.inf, 0)
    for start, want, got in vectors(expected, actual, tolerance):
        cosines = _cosines(want, got)
        total, differing = total + len(want), differing + int((cosines < tolerance.min_cosine).sum())
        lowest = min(lowest, (float(cosines.min()), start + int(cosines.argmin())))
    text = f"cosine similarity {lowest[0]:.6f} in row {lowest[1]}, below {tolerance.min_cosine:g}" if differing else ""
    used = _share(1 - lowest[0], 1 - tolerance.min_cosine)
    return replace(found, total=total, differing=differing, tolerance_used=used, worst=text)


def _directions(rows: Tensor) -> Tensor:
    """Scale each row to the length 1. A row of zeros stays as it is."""
    rows = np.where(np.isfinite(rows), rows, 0)
    rows = rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), np.finfo(float).tiny)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny))


def _outliers(_expected: Tensor, _actual: Tensor, tolerance: Tolerance, found: Difference) -> Difference:
    allowed = int(tolerance.outlier_share * found.total + 1e-9)
    by_count = _share(found.differing, allowed) if allowed else found.tolerance_used
    used = max(by_count, found.tolerance_used / tolerance.outlier_cap)
    if used <= 1:
        note = f"{found.differing} of {found.total} are outliers, of {allowed} allowed" if found.differing else ""
        return replace(found, tolerance_used=used, worst="", note=note)
    past_the_cap = f"past the cap of {tolerance.outlier_cap:g} times the tolerance"
    why = past_the_cap if by_count <= 1 else f"{allowed} outliers are allowed"
    return replace(found, tolerance_used=used, worst=f"{found.worst} ({why})")


def _share(part: float, whole: float) -> float:
    if part <= 0:
        return 0.0
    return part / whole if whole else np.inf


METHODS: dict[str, Method] = {"top-k": _top_k, "cosine": _cosine, "outliers": _outliers}
