"""Attention, as ONNX and ONNX Runtime define it. Heads are held as (batch, head, token, size)."""

from typing import Any, NamedTuple

import numpy as np
import onnx

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import MICROSOFT, Readings, defines, product, require, wide
from modeltests.accuracy.reference.operators.rotary import join_heads, rotate, split_heads

_BURIED = -1e3  # added to a whole row of scores, so much leaves little of them in FP32


class _Attended(NamedTuple):
    output: Tensor
    scores: Tensor
    weights: Tensor


def _attend(
    query: Tensor, key: Tensor, value: Tensor, bias: Any, scale: float | None, softcap: float = 0.0, sink: Any = -np.inf
) -> _Attended:
    """Weigh the values by the softmax of the scores. `sink` is the score of one more key, whose value is zero."""
    most = np.max(bias, axis=-1, initial=-np.inf)
    require(not (np.isfinite(most) & (most < _BURIED)).any(), "a wholly masked row, which each kernel fills its way")
    key, value = (np.repeat(wide(each), query.shape[1] // each.shape[1], axis=1) for each in (key, value))
    scores = wide(query) @ key.swapaxes(2, 3) * (scale or query.shape[3] ** -0.5)
    biased = (softcap * np.tanh(scores / softcap) if softcap > 0 else scores) + bias
    top = np.maximum(biased.max(axis=3, keepdims=True, initial=-np.inf), sink)
    weights = np.exp(biased - top)
    weights = np.where(top == -np.inf, 0, weights / (weights.sum(axis=3, keepdims=True) + np.exp(sink - top)))
    return _Attended(weights @ value, scores, weights)


def _window(queries: int, keys: int, past: Any, before: int = -1, after: int = -1) -> Tensor:
    """Give the bias that hides the keys too far before or after each query. `past` may differ by row of the batch."""
    ahead = np.arange(keys) - np.arange(queries)[:, None] - np.reshape(past, (-1, 1, 1, 1))
    return np.where(((before >= 0) & (ahead < -before)) | ((after >= 0) & (ahead > after)), -np.inf, 0)


def _appended(past: Tensor | None, new: Tensor) -> Tensor:
    return wide(new) if past is None else np.concatenate([wide(past), wide(new)], axis=2)


@defines("Attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> tuple[Tensor | None, ...]:
    """Attend as ONNX defines it."""
    require(scale != 0, "a scale of 0")
    require(
        softmax_precision in (0, onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE) or query.itemsize == 2,
        "a 16-bit softmax",
    )
    joined = query.ndim == 3
    if joined:
        query = split_heads(query, q_num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    key, value = _appended(past_key, key), _appended(past_value, value)
    queries, keys = query.shape[2], key.shape[2]
    past: Any = 0 if lengths is None else lengths - queries
    if past_key is not None:
        past = past_key.shape[2]
    bias = _window(queries, keys, past, left_window_size, 0 if is_causal else right_window_size)
    if lengths is not None:
        bias = bias + np.where(np.arange(keys) < lengths.reshape(-1, 1, 1, 1), 0, -np.inf)
    if mask is not None:
        require(mask.dtype.kind not in "iu", "a mask of integers")
        require(mask.shape[-1] != 1 or keys == 1, "a mask of one key, which may be broadcast or padded")
        added = np.where(mask, 0, -np.inf) if mask.dtype == bool else wide(mask)
        missing = np.full((*mask.shape[:-1], keys - mask.shape[-1]), -np.inf)
        bias = bias + np.concatenate([added, missing], axis=-1)
    found = _attend(query, key, value, bias, scale, softcap)
    # Releases of ONNX disagree on the steps between these two.
    shown = {0: None if softcap else found.scores, 3: found.weights}.get(qk_matmul_output_mode)
    return join_heads(found.output) if joined else found.output, key, value, shown


@defines("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> tuple[Tensor, ...]:
    """Attend with queries, keys and values that are apart or packed. Keys and values in heads have their bias."""
    if key is None:
        query, key, value = (each.reshape(*query.shape[:2], -1) for each in np.moveaxis(query, 3, 0))
    elif value is None:
        key, value = (each.reshape(*key.shape[:2], -1) for each in np.moveaxis(key, 3, 0))
    in_heads = key.ndim == 4
    biases = [0.0] * 3 if bias is None else np.split(wide(bias), [query.shape[2], 2 * query.shape[2]])
    query = split_heads(wide(query) + biases[0], num_heads)
    if not in_heads:
        key, value = split_heads(wide(key) + biases[1], num_heads), split_heads(wide(value) + biases[2], num_heads)
    require(not unidirectional or query.shape[2] == key.shape[2], "one direction between two sequences")
    key, value = _appended(past_key, key), _appended(past_value, value)
    queries, keys = query.shape[2], key.shape[2]
    added = _window(queries, keys, keys - queries, after=0 if unidirectional else -1)
    if mask is not None:
        added = added + np.where(_unpadded(mask, len(query), keys), 0, mask_filter_value)
    if attention_bias is not None:
        added = added + wide(attention_bias)
    require(bool((added > -np.inf).any(axis=3).all()), "a wholly masked row")
    output = join_heads(_attend(query, key, value, added, scale).output)
    return (output,) if in_heads else (output, key, value)


def _unpadded(mask: Tensor, batch: int, keys: int) -> Tensor:
    """Say which keys count, given a mask of ones and zeros, or each row's end, or the ends and then the starts."""
    if mask.ndim in (2, 3):
        return mask.reshape(batch, 1, -1, mask.shape[-1]) > 0
    require(mask.shape in ((batch,), (2 * batch,)), "this form of mask")
    ends, *starts = mask.reshape(-1, batch, 1, 1, 1)
    return np.asarray((np.arange(keys) < ends) & (np.arange(keys) >= (starts[0] if starts else 0)))


@defines("Attention", domain=MICROSOFT)
def projected_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: list[int] | None = None,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
) -> tuple[Tensor, Tensor | None]:
    """Project one input to queries, keys and values, and attend."""
    require(not do_rotary and not past_present_share_buffer, "rotation or a shared buffer")
    query, key, value = np.split(product(x, weights), np.cumsum(qkv_hidden_sizes)[:2] if qkv_hidden_sizes else 3, 2)
    past_key, past_value = (None, None) if past is None else past
    output, key, value = multi_head_attention(
        query,
        key,
        value,
        bias,
        mask,
        attention_bias,
        past_key,
        past_value,
        num_heads=num_heads,
        scale=scale,
        unidirectional=unidirectional,
        mask_filter_value=mask_filter_value,
    )
    return output, np.stack([key, value]) if key.shape == value.shape else None


@defines("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_keys: Tensor,
    total_length: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = -1,
    causal: int = 1,
    qk_output: int = 0,
) -> tuple[Tensor, ...] | Readings:
    """Write the new keys and values into a cache, and attend to it. Each row of the batch has its own length."""
    require(causal == 1 and not qk_output and local_window_size != 0, "these attributes")
    if key is None or value is None:
        packed = split_heads(query, num_heads + 2 * kv_num_heads)
        query, key, value = np.split(packed, [num_heads, num_heads + kv_num_heads], axis=1)
    else:
        query = split_heads(query, num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    queries, total = query.shape[2], int(total_length.item())
    past, room = last_keys.reshape(-1) + 1 - queries, 0 if past_key is None else past_key.shape[2]
    require(key.shape[2] == queries and bool((past >= 0).all()), "padded queries, whose outputs are unspecified")
    require(past.max(initial=0) <= min(room, total - queries), "lengths that the cache does not hold")
    places = past[:, None] + np.arange(queries)
    if do_rotary and cos is not None and sin is not None:
        positions = places if positions is None else positions
        from_first = total > queries or bool((positions == positions.flat[0] + places).all())
        require(from_first, "a prompt's own positions, of which a kernel may read only the first")
        query, key = (rotate(each, cos[positions], sin[positions], rotary_interleaved) for each in (query, key))
    kept = [_written(old, new, places, max(room, total)) for old, new in ((past_key, key), (past_value, value))]
    valid = np.arange(max(room, total))[:, None] < (past + queries).reshape(-1, 1, 1, 1)
    key, value = (np.where(valid, each, 0) for each in kept)
    bias = _window(queries, total, past, local_window_size - 1, 0)  # the window counts the query's own token
    if attention_bias is not None:
        bias = bias + wide(attention_bias)
    sink: Any = 0.0 if smooth_softmax == 1 else -np.inf
    if head_sink is not None:
        sink = wide(head_sink)[:, None, None]
    output = join_heads(_attend(query, key[:, :, :total], value[:, :, :total], bias, scale, softcap, sink).output)
    # Beyond a row's length, a new buffer holds zeros, and one that is shared with the past holds what it held.
    return (output, key, value) if valid.all() else Readings((output, key, value), (output, *kept))


def _written(past: Tensor | None, new: Tensor, places: Tensor, length: int) -> Tensor:
    """Make a cache of this length from the past one, with each row's new tokens in their places."""
    cache = np.zeros((*new.shape[:2], length, new.shape[3]))
    if past is not None:
        cache[:, :, : past.shape[2]] = past
    np.put_along_axis(cache, places[:, None, :, None], wide(new), axis=2)
    return cache
