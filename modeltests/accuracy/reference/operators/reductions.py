"""Sums, means and extremes along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor, is_float
from modeltests.accuracy.reference.definitions import Call, NoOpinion, defines, wide

Axes = tuple[int, ...]
_EXACT = 2.0**53  # float64 holds every integer below this


def refuse_nan(x: Tensor) -> None:
    """Raise NoOpinion if values that are to be ordered hold NaN."""
    if is_float(x.dtype) and np.isnan(x).any():
        raise NoOpinion("the order of NaN is unspecified")


def log_sum_exp(x: Tensor, axes: Axes) -> Any:
    """Compute `log(sum(exp(x)))` without overflow, and keep the axes."""
    top = x.max(axes, keepdims=True, initial=-np.inf)
    top = np.where(np.isfinite(top), top, 0)
    return top + np.log(_sum(np.exp(x - top), axes))


def _sum(x: Tensor, axes: Axes) -> Any:
    return x.sum(axes, keepdims=True)


def _mean(x: Tensor, axes: Axes) -> Any:
    count = math.prod(x.shape[axis] for axis in axes)
    if not count:
        raise NoOpinion("the mean of nothing is undefined")
    return _sum(x, axes) / count


_TOTALS: dict[str, Callable[[Tensor, Axes], Any]] = {
    "ReduceSum": _sum,
    "ReduceMean": _mean,
    "ReduceProd": lambda x, axes: x.prod(axes, keepdims=True),
    "ReduceL1": lambda x, axes: _sum(np.abs(x), axes),
    "ReduceL2": lambda x, axes: np.sqrt(_sum(x * x, axes)),
    "ReduceSumSquare": lambda x, axes: _sum(x * x, axes),
    "ReduceLogSum": lambda x, axes: np.log(_sum(x, axes)),
    "ReduceLogSumExp": log_sum_exp,
}


@defines(*_TOTALS, "ReduceMax", "ReduceMin")
def reduce(x: Tensor, axes: Any = (), *, call: Call, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    """Reduce along some axes, or along all if none is named. They are an attribute in old opsets."""
    along = tuple(np.ravel(axes).tolist()) or (() if noop_with_empty_axes else tuple(range(x.ndim)))
    if call.operator not in _TOTALS:
        y = _extreme(x, along, largest=call.operator == "ReduceMax")
    elif is_float(x.dtype):
        y = _TOTALS[call.operator](wide(x), along)
    else:
        y = _integer_total(x, along, call.operator)
    return y if keepdims else np.squeeze(y, along)


def _extreme(x: Tensor, axes: Axes, *, largest: bool) -> Any:
    refuse_nan(x)
    low, high = (-np.inf, np.inf) if is_float(x.dtype) else (0, 1)
    if x.dtype.kind in "iu":
        low, high = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return x.max(axes, keepdims=True, initial=low) if largest else x.min(axes, keepdims=True, initial=high)


def _integer_total(x: Tensor, axes: Axes, operator: str) -> Any:
    if operator.startswith("ReduceLog"):
        raise NoOpinion("the rounding of an integer's logarithm is unspecified")
    unscaled = {"ReduceMean": "ReduceSum", "ReduceL2": "ReduceSumSquare"}.get(operator, operator)
    reach = _TOTALS[unscaled](np.abs(wide(x)), axes).max(initial=0)
    if not reach < np.iinfo(x.dtype).max + 1.0:
        raise NoOpinion("an integer total outside its type has no defined result")
    if operator != unscaled and reach >= _EXACT:
        raise NoOpinion("the rounding of so large an integer is unspecified")
    return _TOTALS[operator](x, axes).astype(x.dtype)


@defines("CumSum")
def cumulative_sum(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    """Add up along one axis, and keep every partial sum."""
    order = np.s_[:: -1 if reverse else 1]
    rows = np.moveaxis(wide(x) if is_float(x.dtype) else x, axis.item(), 0)[order]
    sums = np.cumsum(rows, 0, rows.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[order], 0, axis.item())


@defines("TopK")
def top_k(x: Tensor, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Tensor, Tensor]:
    """Give the k largest or smallest values with their places. Of equal ones, the first comes first."""
    refuse_nan(x)
    count = int(np.ravel(k)[0])
    if not sorted and count > 1:
        raise NoOpinion("the order is unspecified unless sorted")
    keys = x
    if largest:
        keys = -x if is_float(x.dtype) else ~x
    places = np.argsort(keys, axis, kind="stable").take(np.arange(count), axis).astype(np.int64)
    return np.take_along_axis(x, places, axis), places
