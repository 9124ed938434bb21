"""Rotary position embeddings, and the heads that they and attention work on."""

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import MICROSOFT, defines, require, wide


def split_heads(x: Tensor, heads: int) -> Tensor:
    """Turn (batch, token, hidden) into (batch, head, token, size)."""
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def join_heads(x: Tensor) -> Tensor:
    """Turn (batch, head, token, size) into (batch, token, hidden)."""
    batch, heads, tokens, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, tokens, heads * size)


def rotate(x: Tensor, cos: Tensor, sin: Tensor, interleaved: int) -> Tensor:
    """Rotate the first pairs of each head, by angles of the shape (batch, token, pair)."""
    pairs, x, cos, sin = cos.shape[2], wide(x), wide(cos)[:, None], wide(sin)[:, None]
    first = np.arange(pairs) * (2 if interleaved else 1)
    second = first + (1 if interleaved else pairs)
    result = x.copy()
    result[..., first] = x[..., first] * cos - x[..., second] * sin
    result[..., second] = x[..., first] * sin + x[..., second] * cos
    return result


@defines("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    """Rotate each token by the angles of its position."""
    heads = split_heads(x, num_heads) if x.ndim == 3 else x
    require(2 * cos.shape[-1] == (rotary_embedding_dim or heads.shape[3]), "more or fewer angles than pairs")
    if positions is not None:
        cos, sin = cos[positions], sin[positions]
    rotated = rotate(heads, cos, sin, interleaved)
    return join_heads(rotated) if x.ndim == 3 else rotated


@defines("RotaryEmbedding", domain=MICROSOFT)
def microsoft_rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Tensor:
    """Do likewise, where a single position is that of the first token."""
    require(scale == 1 and not is_packed_batching, "a scale or a packed batch")
    if positions.ndim < 2:
        positions = positions.item() + np.arange(x.shape[-2])[None]
    heads = num_heads or x.shape[-1] // (2 * cos.shape[1])
    return rotary_embedding(
        x, cos, sin, positions, interleaved=interleaved, num_heads=heads, rotary_embedding_dim=rotary_embedding_dim
    )
