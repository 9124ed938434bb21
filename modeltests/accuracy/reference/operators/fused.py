"""The normalisations, activations and products that ONNX Runtime's optimisers fuse."""

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import MICROSOFT, Exactly, Readings, defines, product, wide
from modeltests.accuracy.reference.operators.activations import gelu


def _over_rms(x: Tensor, epsilon: float, axis: int = -1) -> Tensor:
    """Divide by the root mean square over the axes from `axis` on."""
    return np.asarray(x / np.sqrt(np.square(x).mean(tuple(range(axis % x.ndim, x.ndim)), keepdims=True) + epsilon))


def _normalised(x: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float) -> Tensor:
    return plus(_over_rms(x - x.mean(-1, keepdims=True), epsilon) * wide(gamma), beta)


def plus(x: Tensor, bias: Tensor | None) -> Tensor:
    """Add a bias in float64, if there is one."""
    return wide(x) if bias is None else wide(x) + wide(bias)


@defines("SimplifiedLayerNormalization")
def simplified_layer_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Exactly:
    """Normalise without taking the mean away. The result has the type of the scale."""
    return Exactly((_over_rms(wide(x), epsilon, axis) * wide(scale)).astype(scale.dtype))


@defines("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor | None, ...]:
    """Normalise a sum, and give the sum too. The two outputs between those are for training."""
    total = plus(plus(x, skip), bias)
    return _normalised(total, gamma, beta, epsilon), None, None, total


@defines("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_simplified_layer_normalization(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[Tensor | None, ...]:
    """Do likewise, without taking the mean away."""
    total = plus(plus(x, skip), bias)
    return _over_rms(total, epsilon) * wide(gamma), None, None, total


@defines("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_normalization(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, ...] | Readings:
    """Normalise the sum of the embeddings, and give each row's length and the sum too."""
    total = plus(words[ids], positions[np.arange(ids.shape[1]) if position_ids is None else position_ids])
    if segments is not None and segment_ids is not None:
        total = plus(total, segments[segment_ids])
    output, ones = _normalised(total, gamma, beta, epsilon), np.zeros(ids.shape, bool) if mask is None else mask == 1
    count, leading = ones.sum(1, dtype=np.int32), ones.cumprod(1).sum(1, dtype=np.int32)
    if np.array_equal(count, leading):
        return output, count, total
    return Readings((output, count, total), (output, leading, total))  # a length says nothing of a mask with gaps


@defines("Gelu", "BiasGelu", domain=MICROSOFT)
def bias_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    """Add a bias, and apply the exact GELU."""
    return wide(gelu(plus(x, bias)))


@defines("FastGelu", domain=MICROSOFT)
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    """Add a bias, and apply the GELU that is made of tanh."""
    return wide(gelu(plus(x, bias), approximate="tanh"))


@defines("QuickGelu", domain=MICROSOFT)
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    """Multiply by the sigmoid of a multiple."""
    return np.asarray(wide(x) / (1 + np.exp(-alpha * wide(x))))


@defines("FusedMatMul", domain=MICROSOFT)
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    """Transpose, multiply and scale."""
    return alpha * product(_transposed(a, transBatchA, transA), _transposed(b, transBatchB, transB))


def _transposed(x: Tensor, batch: int, matrix: int) -> Tensor:
    x = np.moveaxis(x, 0, -2) if batch else x
    return x.swapaxes(-1, -2) if matrix and x.ndim > 1 else x
