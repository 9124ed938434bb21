"""Pools, computed one axis at a time."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor, is_float
from modeltests.accuracy.reference.definitions import Call, NoOpinion, Readings, defines, wide
from modeltests.accuracy.reference.operators.reductions import refuse_nan
from modeltests.accuracy.reference.operators.windows import Ints, Window, as_given, placed


@defines("MaxPool")
def max_pool(x: Tensor, *, call: Call, storage_order: int = 0, **where: Any) -> Any:
    """Give each window's largest value and, if it is wanted, the first place that holds it."""
    refuse_nan(x)
    axes = _axes(x, **where)
    lowest = -np.inf if is_float(x.dtype) else np.iinfo(x.dtype).min
    if not any(call.outputs[1:]):
        y = _pooled(x, axes, np.maximum, lowest)
        if x.dtype.kind == "f" and np.isneginf(y).any():  # a runtime may start from the lowest finite number
            return Readings(np.maximum(y, np.finfo(y.dtype).min), y)
        return y
    places = np.arange(x.size).reshape(x.shape)
    if storage_order:
        places = places.reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(0, 1, *range(x.ndim - 1, 1, -1))
    for number, axis in reversed(list(enumerate(axes, 2))):
        taps = zip(_taps(x, number, axis, lowest), _taps(places, number, axis, -1), strict=True)
        x, places = next(taps)
        for values, theirs in taps:
            x, places = np.maximum(x, values), np.where((values > x) | (places < 0), theirs, places)
    return x, places


@defines("AveragePool")
def average_pool(x: Tensor, *, count_include_pad: int = 0, **where: Any) -> Tensor:
    """Average each window. Padding may count, but never what `ceil_mode` adds beyond it."""
    axes = _axes(x, **where)
    counts = [_counts(axis, count_include_pad) for axis in axes]
    return np.asarray(_pooled(wide(x), axes, np.add, 0) / functools.reduce(np.multiply.outer, counts))


@defines("LpPool")
def lp_pool(x: Tensor, *, p: float = 2, **where: Any) -> Tensor:
    """Give each window's p-norm."""
    return _pooled(np.abs(wide(x)) ** p, _axes(x, **where), np.add, 0) ** (1 / p)


@defines("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(x: Tensor, *, call: Call, p: float = 2) -> Any:
    """Pool each channel whole."""
    axes = tuple(range(2, x.ndim))
    if call.operator == "GlobalMaxPool":
        refuse_nan(x)
        return x.max(axes, keepdims=True)
    if call.operator == "GlobalLpPool":
        return (np.abs(wide(x)) ** p).sum(axes, keepdims=True) ** (1 / p)
    return wide(x).sum(axes, keepdims=True) / math.prod(x.shape[2:])


def _axes(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
    **unknown: Any,
) -> list[Window]:
    if unknown:
        raise NoOpinion(f"our pools do not know {', '.join(unknown)}")
    axes = [placed(axis, auto_pad, ceil_mode) for axis in as_given(x.shape[2:], kernel_shape, strides, dilations, pads)]
    if not all(_counts(axis, 0).all() for axis in axes):
        raise NoOpinion("a window holds nothing but padding")
    return axes


def _counts(axis: Window, with_padding: int) -> Tensor:
    """Count the elements of each window that lie in the input, or in that and its padding."""
    places = np.add.outer(np.arange(axis.length) * axis.stride, np.arange(axis.kernel) * axis.dilation) - axis.before
    low, high = (-axis.before, axis.size + axis.after) if with_padding else (0, axis.size)
    return np.asarray(((low <= places) & (places < high)).sum(1))


def _pooled(x: Tensor, axes: list[Window], combine: np.ufunc, fill: float) -> Tensor:
    for number, axis in enumerate(axes, 2):
        x = functools.reduce(combine, _taps(x, number, axis, fill))
    return x


def _taps(x: Tensor, number: int, axis: Window, fill: float) -> Iterator[Tensor]:
    """Yield what each element of the kernel meets along one axis."""
    padded = np.pad(x, [axis.padding if each == number else (0, 0) for each in range(x.ndim)], constant_values=fill)
    for tap in range(axis.kernel):
        yield padded[(*[slice(None)] * number, axis.tap(tap, axis.length))]
