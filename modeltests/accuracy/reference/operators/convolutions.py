"""Convolutions, as matrix products."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import NoOpinion, defines, wide
from modeltests.accuracy.reference.operators.windows import Ints, Window, as_given, placed

_BAND = 1 << 20  # elements of the windows that are copied out at a time


@defines("Conv")
def conv(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    """Convolve a band of output rows at a time. The result has the type of `x`."""
    axes = [placed(axis, auto_pad) for axis in as_given(x.shape[2:], weights.shape[2:], strides, dilations, pads)]
    rank, filters = len(axes), len(weights)
    padded = np.pad(x, [(0, 0), (0, 0), *(axis.padding for axis in axes)])
    windows: Any = sliding_window_view(padded, [axis.span for axis in axes], tuple(range(2, 2 + rank)))
    windows = windows[(..., *(axis.tap(0, axis.length) for axis in axes), *(np.s_[:: axis.dilation] for axis in axes))]
    windows = np.moveaxis(windows, range(2, 2 + rank), range(-rank, 0))  # batch, channel, *kernel, *output
    matrices = wide(weights).reshape(group, filters // group, -1)
    y = np.empty((len(x), filters, *(axis.length for axis in axes)), x.dtype)
    rows = max(1, _BAND * axes[0].length // math.prod(windows.shape[1:]))
    for image, start in np.ndindex(len(x), math.ceil(axes[0].length / rows)):
        band = (image, ..., slice(start * rows, (start + 1) * rows), *[slice(None)] * (rank - 1))
        columns = np.ascontiguousarray(windows[band], np.float64).reshape(group, matrices.shape[2], -1)
        sums = (matrices @ columns).reshape(filters, -1)
        if bias is not None:
            sums += wide(bias)[:, None]
        y[band] = sums.reshape(y[band].shape)
    return y


@defines("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Any:
    """Add each element of the kernel's share to the output, and cut the padding off."""
    rank, filters = x.ndim - 2, group * weights.shape[1]
    given = as_given(x.shape[2:], weights.shape[2:], strides, dilations, pads)
    wishes = zip(given, output_padding or [0] * rank, output_shape[-rank:] or [0] * rank, strict=True)
    axes = [_transposed(axis, extra, length, auto_pad) for axis, extra, length in wishes]
    uncut = [max((axis.size - 1) * axis.stride + axis.span, axis.before + axis.length) for axis in axes]
    y: Any = np.zeros((len(x), filters, *uncut))
    columns = wide(x).reshape(len(x), group, x.shape[1] // group, math.prod(x.shape[2:]))
    for tap in np.ndindex(weights.shape[2:]):
        matrices = wide(weights[(..., *tap)]).reshape(group, -1, filters // group).swapaxes(1, 2)
        places = (axis.tap(number, axis.size) for axis, number in zip(axes, tap, strict=True))
        y[(..., *places)] += (matrices @ columns).reshape(len(x), filters, *x.shape[2:])
    if bias is not None:
        y += wide(bias).reshape(-1, *[1] * rank)
    return y[(..., *(slice(axis.before, axis.before + axis.length) for axis in axes))]


def _transposed(axis: Window, extra: int, length: int, auto_pad: str) -> Window:
    full = (axis.size - 1) * axis.stride + axis.span + extra
    if not length and auto_pad.startswith("SAME"):
        length = axis.size * axis.stride
        if length > full:
            raise NoOpinion("the padding that SAME asks for is negative")
    if not length:
        return axis._replace(length=full - axis.before - axis.after)
    total = max(full - length, 0)
    return axis._replace(before=total // 2 if auto_pad == "SAME_UPPER" else total - total // 2, length=length)
