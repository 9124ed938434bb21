"""Normalisations. A variance is taken about the mean, so that a large mean costs no precision."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import Exactly, defines, wide

_EPSILON = float(np.float32(1e-5))


@defines("BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = _EPSILON,
    is_test: int = 1,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Any:
    """Normalise each channel by stored statistics or, in training, by the batch's own."""
    if not training_mode:
        return _by_channel(wide(x) - _channels(mean, x), wide(scale) / np.sqrt(wide(variance) + epsilon), bias)
    centred, own_mean, own_variance = _moments(x, (0, *range(2, x.ndim)))
    running = (
        Exactly((wide(old) * momentum + own.ravel() * (1 - momentum)).astype(old.dtype))
        for old, own in ((mean, own_mean), (variance, own_variance))
    )
    return _by_channel(centred / np.sqrt(own_variance + epsilon), scale, bias), *running


@defines("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = _EPSILON) -> Any:
    """Normalise each channel of each image."""
    return group_normalization(x, scale, bias, num_groups=x.shape[1], epsilon=epsilon)


@defines("GroupNormalization")
def group_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = _EPSILON, stash_type: int = 1
) -> Any:
    """Normalise each group of channels. Opset 18 has a scale and a bias for each group, not each channel."""
    centred, _, variance = _moments(x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups), (2,))
    centred /= np.sqrt(variance + epsilon)
    repeats = x.shape[1] // scale.size
    return _by_channel(centred.reshape(x.shape), scale.repeat(repeats), bias.repeat(repeats))


@defines("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = _EPSILON,
    stash_type: int = 1,
) -> tuple[Tensor, Exactly, Exactly]:
    """Normalise over the axes from `axis` on. Also give the mean and the inverse of the deviation."""
    centred, mean, variance = _moments(x, range(x.ndim)[axis:])
    inverse = 1 / np.sqrt(variance + epsilon)
    y = centred * inverse * wide(scale) + (0 if bias is None else wide(bias))
    return y, Exactly(mean.astype(np.float32)), Exactly(inverse.astype(np.float32))


@defines("RMSNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = _EPSILON, stash_type: int = 1
) -> Exactly:
    """Divide by the root of the mean square over the axes from `axis` on. The result has the scale's type."""
    x = wide(x)
    return Exactly((x / np.sqrt(_mean(x * x, range(x.ndim)[axis:]) + epsilon) * wide(scale)).astype(scale.dtype))


@defines("MeanVarianceNormalization")
def mean_variance_normalization(x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Any:
    """Normalise over some axes, with no scale or bias."""
    centred, _, variance = _moments(x, axes or range(x.ndim))
    return centred / (np.sqrt(variance) + epsilon)


@defines("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Any:
    """Divide by the p-norm along one axis. Zeros stay zeros."""
    norm = np.linalg.norm(wide(x), p, axis, keepdims=True)
    return wide(x) / np.where(norm == 0, 1, norm)


@defines("LRN")
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Any:
    """Divide by a power of the squares in the neighbouring channels."""
    squares = np.pad(wide(x) ** 2, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    sums = sum(squares[:, start : start + x.shape[1]] for start in range(size))
    return wide(x) / (bias + alpha / size * sums) ** beta


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """Give the values less their mean, that mean, and their variance."""
    x = wide(x)
    mean = _mean(x, axes)
    centred = x - mean
    return centred, mean, _mean(centred * centred, axes)


def _mean(x: Tensor, axes: Sequence[int]) -> Any:
    return x.sum(tuple(axes), keepdims=True) / math.prod(x.shape[axis] for axis in axes)


def _channels(values: Tensor, x: Tensor) -> Tensor:
    return wide(values).reshape(*values.shape, *[1] * (x.ndim - 1 - values.ndim))


def _by_channel(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    """Scale and shift each channel, in place."""
    x *= _channels(scale, x)
    x += _channels(bias, x)
    return x
