"""Softmax and the activations that are slow or inexact in `onnx.reference`."""

import functools
import math
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import CHUNK, Tensor
from modeltests.accuracy.reference.definitions import Call, by_rows, defines, wide
from modeltests.accuracy.reference.operators.reductions import refuse_nan

_STEPS, _LIMIT = 4096, 6  # erf's table has this many entries per unit, up to where erf is 1 in float64


@defines("Erf")
def erf(x: Tensor) -> Tensor:
    """Compute the error function to 1e-12, by two terms of its series about the nearest entry of a table."""
    values, slopes = _erf_table()
    row, y = np.ravel(x), np.empty(np.size(x))
    for start in range(0, row.size, CHUNK):
        piece = wide(row[start : start + CHUNK])
        size = np.minimum(np.abs(piece), _LIMIT)
        entries = np.rint(np.fmin(size, _LIMIT) * _STEPS)
        near, index = entries / _STEPS, entries.astype(np.intp)
        step = size - near
        y[start : start + CHUNK] = np.copysign(values[index] + slopes[index] * step * (1 - near * step), piece)
    return y.reshape(np.shape(x))


@functools.cache
def _erf_table() -> tuple[Tensor, Tensor]:
    places = np.arange(_LIMIT * _STEPS + 1) / _STEPS
    return np.array(list(map(math.erf, places.tolist()))), np.exp(-places * places) * 2 / math.sqrt(math.pi)


@defines("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Any:
    """Weigh each value by the normal distribution's share below it."""
    x = wide(x)
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x / 2 * (1 + erf(x / math.sqrt(2)))


@defines("Sigmoid")
def sigmoid(x: Tensor) -> Any:
    """Compute the logistic function."""
    return 1 / (1 + np.exp(-wide(x)))


@defines("Softplus")
def softplus(x: Tensor) -> Any:
    """Compute `log(1 + exp(x))` without overflow."""
    return np.logaddexp(0, wide(x))


def softmax(x: Tensor, axis: int = -1) -> Any:
    """Turn scores into shares along one axis."""
    powers = np.exp(_below_top(x, axis))
    powers /= powers.sum(axis, keepdims=True)
    return powers


def log_softmax(x: Tensor, axis: int = -1) -> Any:
    """Turn scores into the logarithms of shares along one axis."""
    x = _below_top(x, axis)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def _below_top(x: Tensor, axis: int) -> Any:
    return wide(x) - wide(x.max(axis, keepdims=True, initial=-np.inf))


def _hardmax(x: Tensor, axis: int) -> Tensor:
    refuse_nan(x)
    y = np.zeros_like(x)
    if x.size:
        np.put_along_axis(y, x.argmax(axis, keepdims=True), 1, axis)
    return y


_SHARES = {"Softmax": softmax, "LogSoftmax": log_softmax, "Hardmax": _hardmax}


@defines(*_SHARES)
def shares(x: Tensor, *, call: Call, axis: int | None = None) -> Any:
    """Share out along one axis or, before opset 13, along all the axes from that one on."""
    share_out = _SHARES[call.operator]
    if axis is None:
        axis = -1 if call.opset >= 13 else 1
    if call.opset >= 13 and axis not in (-1, x.ndim - 1):
        return share_out(x, axis)
    rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    return by_rows(lambda slab: share_out(slab, 1), rows, rows.shape[1]).reshape(x.shape)
