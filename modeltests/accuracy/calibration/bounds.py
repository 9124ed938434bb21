"""Turn the errors of a few emulated runs into bounds, and measure a real error against them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor, flat, is_float, pieces
from modeltests.accuracy.comparing.fills import fills_among_values, fills_in, without_fills
from modeltests.accuracy.comparing.values import compare
from modeltests.results.calibration import RMS_FACTOR, WORST_FACTOR, Band, Bound
from modeltests.results.tolerances import Tolerance

EQUAL = Tolerance(0.0, 0.0)
ANY_FLOAT = Tolerance(math.inf, 0.0)  # only shapes, types, integers and non-finite values can fail it
STORED_LIMIT = 1e-3  # the distance of stored outputs from the CPU's that is allowed for, as a share of their size
_WEAK_SHARE = 2.0  # a check is weak if an output of zeros would use no more than this many times its bound
_TIGHTER = 4.0  # a relative band is kept only if it is this much tighter than the absolute one, for a typical element
_LEAST_ATOL = 1e-3  # of a relative band, as a share of the worst error
KNEES = 10.0 ** -np.arange(1, 7)  # where a relative band may turn absolute, as shares of the largest value
_FEW_ELEMENTS, _WIDE_SPREAD = 200, 1.5


class Excess(NamedTuple):
    """An error, measured against a bound."""

    share: float  # of the bound; above 1 is a failure
    ratio: float  # of what rounding explains, by the measure that has that share
    band: Band  # the one that the worst element strains most
    rms_error: float


def floats_of(value: Any) -> Tensor | None:
    """Return all the floats of a tensor, a sequence or a map as one row, or None if it holds anything else."""
    if isinstance(value, np.ndarray):
        return flat(value) if is_float(value.dtype) else None
    if isinstance(value, dict):
        return floats_of(np.array([np.asarray(value[key]) for key in sorted(value)]))
    parts = [floats_of(part) for part in value] if isinstance(value, list) else []
    rows = [part for part in parts if part is not None]
    return np.concatenate(rows) if rows and len(rows) == len(parts) else None


def error_of(exact: Tensor, other: Tensor) -> Tensor:
    """Return each element's absolute error, or 0 where either side is not finite."""
    wide = np.float64 if exact.itemsize > 4 else np.float32
    with np.errstate(all="ignore"):
        error = np.abs(other.astype(wide, copy=False) - exact.astype(wide, copy=False))
    return np.asarray(error if math.isfinite(error.max(initial=0)) else np.nan_to_num(error, nan=0, posinf=0))


def magnitudes(values: Tensor) -> Tensor:
    """Return each element's size, or 0 if it is not finite or is a mask's fill."""
    return error_of(without_fills(fills_among_values(values), values), np.zeros((), values.dtype))


def needs_more_draws(errors: Sequence[Tensor]) -> bool:
    """Say whether a few elements carry most of the error, or the draws so far disagree on its size."""
    sizes = [_rms(error) for error in errors]
    if not max(sizes):
        return False
    squares = np.square(errors[int(np.argmax(sizes))] / max(sizes), dtype=np.float64)
    return bool(squares.sum() ** 2 / (squares @ squares) < _FEW_ELEMENTS or max(sizes) > _WIDE_SPREAD * min(sizes))


def fit(
    exact: Tensor,
    errors: Sequence[Tensor],
    step: float,
    tiny: float,
    offset: Tensor | None = None,
    *,
    relative: bool = True,
) -> Bound:
    """Bound an output, given its errors in each draw.

    No element is held to less than half of `step` times its size, or to less than `tiny`. `offset` is the distance of
    the expected output from `exact`, which every result will show on top of its rounding. `relative` allows a second,
    relative band.
    """
    fills = fills_among_values(exact)
    size, errors = magnitudes(exact), [without_fills(fills, error) for error in errors]
    rms_error = math.sqrt(np.mean([_rms(error) ** 2 for error in errors]))
    max_error = _rms(np.array([error.max(initial=0) for error in errors]))
    floor = np.maximum(size * (step / 2), tiny)
    # Half the offset is enough, since the bounds are 3 and 5 times as wide.
    extra = 0 if offset is None else without_fills(fills, offset) / 2
    errors = [np.maximum(error, floor) + extra for error in errors]
    worst = np.maximum.reduce(errors)
    shapes = [(float(worst.max(initial=tiny)), 0.0), *(_relative_band(size, worst) if relative else ())]
    bands = [Band(atol, rtol, max(_rms(error / (atol + rtol * size)) for error in errors)) for atol, rtol in shapes]
    largest = float(size.max(initial=0))
    weak = bool(size.size) and excess(size, np.zeros_like(size), bands).share <= _WEAK_SHARE
    slack = min(WORST_FACTOR * (band.atol / largest + band.rtol) for band in bands) if largest else 0.0
    return Bound(bands, rms_error, max_error, largest, weak=weak or slack >= 1, slack=min(slack, 1.0))


def _relative_band(size: Tensor, worst: Tensor) -> list[tuple[float, float]]:
    """Fit `atol + rtol * size` over the errors, if that is much tighter than one figure, as for probabilities."""
    if not (largest := float(size.max(initial=0))):
        return []
    most, sample, fits = float(worst.max()), size[:: max(1, size.size // 4096)].astype(np.float64), []
    for knee in (KNEES * largest).tolist():
        rtol = float((worst / (size + np.float64(knee))).max())
        atol = max(rtol * knee, _LEAST_ATOL * most)
        fits.append((float(np.log(atol + rtol * sample).mean()), atol, rtol))
    typical, atol, rtol = min(fits)
    return [(atol, rtol)] if typical <= math.log(most / _TIGHTER) else []


def excess(expected: Tensor, actual: Tensor, bands: Sequence[Band]) -> Excess:
    """Measure the error of the elements that are finite on both sides. Both tensors are flat and of one size."""
    worst, squares = [0.0] * len(bands), [0.0] * len(bands)
    with np.errstate(all="ignore"):
        for _, want, got in pieces(expected, actual):
            error = np.abs(np.subtract(want, got, dtype=np.float64))
            if not math.isfinite(error.max()):
                error, want = np.nan_to_num(error, posinf=0), np.nan_to_num(want.astype(np.float64))
            for index, band in enumerate(bands):
                used = error / (band.atol + band.rtol * np.abs(want, dtype=np.float64) if band.rtol else band.atol)
                worst[index], squares[index] = max(worst[index], float(used.max())), squares[index] + float(used @ used)
    rms = [math.sqrt(total / max(1, expected.size)) for total in squares]
    ratios = [(most / WORST_FACTOR, most) for most in worst]
    ratios += [(own / band.rms / RMS_FACTOR, own / band.rms) for own, band in zip(rms, bands, strict=True) if band.rms]
    return Excess(*max(ratios), bands[int(np.argmax(worst))], rms[0] * bands[0].atol)


def _rms(values: Tensor) -> float:
    return math.sqrt(np.square(values, dtype=np.float64).mean()) if values.size else 0.0


def is_repeated(first: Any, again: Any) -> bool:
    """Say whether two calls gave one answer, as far as adding in another order allows."""
    values = without_fills(fills_in(first), first)
    largest = compare(values, values, EQUAL).largest or 0.0
    return compare(first, again, Tolerance(STORED_LIMIT * largest, STORED_LIMIT)).passed
