"""Compare one output of any ONNX type: a tensor, a sequence, a map or an empty optional."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Difference, Tensor, compare_tensors, is_float, share_used
from modeltests.accuracy.comparing.error_summary import changes_class, summarise_errors
from modeltests.accuracy.comparing.methods import METHODS, class_axis, compare_by_method, vectors
from modeltests.results.records import ErrorSummary, OutputCheck
from modeltests.results.tolerances import Tolerance


def check_output(
    data_set: str,
    name: str,
    expected: Any,
    actual: Any,
    tolerance: Tolerance,
    decoys: Sequence[Any] = (),
    *,
    summarise: bool = True,
) -> OutputCheck:
    """Judge one output.

    `decoys` are wrong answers: if one would pass, the check is weak. `summarise` adds a summary of a failure's errors.
    """
    found = compare(expected, actual, tolerance)
    wrong = [compare(expected, decoy, tolerance) for decoy in decoys]
    headroom = min((each.tolerance_used for each in wrong), default=None)
    all_nan = found.expected_non_finite > 0 and _all_nan(expected)
    zeros_pass = _zeros_would_pass(expected, found, tolerance)
    weak = all_nan or zeros_pass or any(each.passed for each in wrong)
    trivial = all_nan or (zeros_pass and not found.largest) or any(each.identical for each in wrong)
    least_failing, summary = _least_failing_error(found, tolerance), None
    if summarise and not found.passed:
        if isinstance(expected, dict | list):
            summary, found = _summarise_worst_part(expected, actual, tolerance, found)
        elif found.worst_pieces:
            summary = summarise_errors(expected, actual, tolerance, found.worst_pieces)
    return as_check(
        data_set,
        name,
        found,
        tolerance,
        weak=weak,
        trivial=trivial,
        headroom=_finite(headroom),
        portrait=summary,
        least_failing_error=least_failing,
    )


def _least_failing_error(found: Difference, tolerance: Tolerance) -> float | None:
    """Give the share by which an output may be scaled. Its largest element is the first to leave the tolerance."""
    if tolerance.compare != "elementwise" or tolerance.post_processing:
        return None
    if found.largest is None:  # it holds no floats
        return 0.0 if found.total else None
    return _finite(tolerance.atol / found.largest + tolerance.rtol) if found.largest else None


def as_check(
    data_set: str,
    name: str,
    found: Difference,
    tolerance: Tolerance,
    *,
    weak: bool,
    trivial: bool,
    headroom: float | None = None,
    portrait: ErrorSummary | None = None,
    least_failing_error: float | None = None,
) -> OutputCheck:
    """Turn a difference into the record that a result stores."""
    message = found.worst
    if not found.passed and found.counted:
        message += f". {found.differing} of {found.total} differ"
    if found.non_finite:
        message += f", {found.non_finite} non-finite (NaN or infinity)"
    return OutputCheck(
        data_set=data_set,
        name=name,
        atol=tolerance.atol,
        rtol=tolerance.rtol,
        differing=found.differing,
        total=found.total,
        max_abs_error=_finite(found.max_abs_error),
        tolerance_used=_finite(found.tolerance_used),
        weak=weak,
        trivial=trivial,
        non_finite=found.non_finite,
        message=message,
        compare=tolerance.compare,
        mean_abs_error=_finite(found.mean_abs_error),
        cosine=_finite(found.cosine),
        expected_non_finite=found.expected_non_finite,
        largest=found.largest,
        note=found.note,
        headroom=headroom,
        portrait=portrait,
        least_failing_error=least_failing_error,
    )


def _summarise_worst_part(
    expected: Any, actual: Any, tolerance: Tolerance, found: Difference
) -> tuple[ErrorSummary | None, Difference]:
    """Summarise the errors in the worst part of a sequence or a map, noting a class change in any part.

    `largest` becomes that of the failed part with the smallest values, which is the first that zeros would pass.
    """
    parts = [(compare_tensors(*pair, tolerance), *pair) for pair in _float_parts(expected, actual)]
    if not (failed := [part for part in parts if not part[0].passed]):
        return None, found
    worst, want, got = max(failed, key=lambda part: part[0].tolerance_used)
    flipped = any(changes_class(want, got, tolerance) for _, want, got in failed)
    summary = replace(summarise_errors(want, got, tolerance, worst.worst_pieces), changes_class=flipped)
    return summary, replace(found, largest=min(part.largest or 0.0 for part, _, _ in failed))


def _float_parts(expected: Any, actual: Any) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the float tensors that both sides hold alike. A map's or a sequence's single numbers are one vector."""
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        want, got = (np.array([side[key] for key in expected]) for side in (expected, actual))
        yield from _float_parts(want, got.astype(want.dtype) if want.dtype.kind == got.dtype.kind == "f" else got)
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        parts = [part for pair in zip(expected, actual, strict=True) for part in _float_parts(*pair)]
        yield from parts
        if len(parts) > 1 and all(want.size == 1 for want, _ in parts):
            yield np.array([want.item() for want, _ in parts]), np.array([got.item() for _, got in parts])
    elif isinstance(expected, np.ndarray) and is_float(expected.dtype):
        alike = _type_name(expected) == _type_name(actual) and expected.shape == actual.shape
        if alike:
            yield expected, actual


def _zeros_would_pass(expected: Any, found: Difference, tolerance: Tolerance) -> bool:
    """Say whether an output of zeros would pass. A part of the tensor nearly always shows that it would not."""
    if isinstance(expected, np.ndarray) and found.largest is not None and not found.expected_non_finite:
        used = share_used(found.largest, 0.0, tolerance)
        if tolerance.compare not in METHODS or (tolerance.compare == "outliers" and used > tolerance.outlier_cap):
            return used <= 1
        by_class = tolerance.compare != "outliers" and expected.dtype.kind != "c"
        if by_class and class_axis(expected.shape, tolerance) is not None:
            _, first, _ = next(vectors(expected, expected, tolerance))
            if not compare(first, _zeros(first), replace(tolerance, axis=1)).passed:
                return False
    return compare(expected, _zeros(expected), tolerance).passed


def _finite(figure: float | None) -> float | None:
    return figure if figure is not None and math.isfinite(figure) else None


def compare(expected: Any, actual: Any, tolerance: Tolerance) -> Difference:
    """Find how two values of any ONNX type differ, by the tolerance's method."""
    if _type_name(expected) != _type_name(actual):
        return _unlike(expected, f"type mismatch, expected {_type_name(expected)}, got {_type_name(actual)}")
    if expected is None:
        return Difference(total=0)
    if isinstance(expected, dict):
        return _compare_maps(expected, actual, tolerance)
    if isinstance(expected, list):
        if len(expected) != len(actual):
            return _unlike(expected, f"sequence length mismatch, expected {len(expected)}, got {len(actual)}")
        pairs = enumerate(zip(expected, actual, strict=True))
        return _join({f"element {index}": compare(want, got, tolerance) for index, (want, got) in pairs})
    if expected.shape != actual.shape:
        return _unlike(expected, f"shape mismatch, expected {_shape(expected)}, got {_shape(actual)}")
    return compare_by_method(expected, actual, tolerance)


def _compare_maps(expected: dict[Any, Any], actual: dict[Any, Any], tolerance: Tolerance) -> Difference:
    if expected.keys() != actual.keys():
        missing, extra = list(expected.keys() - actual.keys()), list(actual.keys() - expected.keys())
        return _unlike(expected, f"map keys differ: missing {missing[:5]}, unexpected {extra[:5]}")
    parts = {}
    for key in expected:
        want, got = np.asarray(expected[key]), np.asarray(actual[key])
        if want.dtype.kind == got.dtype.kind == "f":  # a runtime gives a map's values as Python floats
            got = got.astype(want.dtype)
        parts[f"key {key!r}"] = compare(want, got, tolerance)
    return _join(parts)


def _join(parts: dict[str, Difference]) -> Difference:
    if not parts:
        return Difference(total=0)
    label, worst = max(parts.items(), key=lambda part: (not part[1].passed, part[1].tolerance_used))
    return replace(
        worst,
        total=sum(part.total for part in parts.values()),
        differing=sum(part.differing for part in parts.values()),
        max_abs_error=max(part.max_abs_error for part in parts.values()),
        non_finite=sum(part.non_finite for part in parts.values()),
        largest=max((part.largest for part in parts.values() if part.largest is not None), default=None),
        worst_pieces=(),
        expected_non_finite=sum(part.expected_non_finite for part in parts.values()),
        worst=worst.worst and f"{label}: {worst.worst}",
    )


def _unlike(expected: Any, why: str) -> Difference:
    size = _size(expected)
    return Difference(size, size, math.inf, math.inf, worst=why, counted=False)


def _type_name(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return _dtype_name(value.dtype)
    return {list: "a sequence", dict: "a map", type(None): "no value"}.get(type(value), type(value).__name__)


@functools.cache
def _dtype_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "OSU" else dtype.name


def _shape(tensor: Tensor) -> str:
    return "{" + ",".join(map(str, tensor.shape)) + "}"


def _size(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return 0 if value is None else int(np.size(value))


def _zeros(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _zeros(np.asarray(item)) for key, item in value.items()}
    if isinstance(value, list):
        return [_zeros(item) for item in value]
    if value is None:
        return None
    zero = np.array("", object) if value.dtype.kind in "OSU" else np.zeros((), value.dtype)
    return np.broadcast_to(zero, value.shape)


def _all_nan(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_all_nan, map(np.asarray, value.values()) if isinstance(value, dict) else value))
    return isinstance(value, np.ndarray) and is_float(value.dtype) and bool(np.isnan(value).all())
