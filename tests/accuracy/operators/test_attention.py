"""Our attention and rotary embeddings, against ONNX Runtime and PyTorch."""

import numpy as np
import pytest

from modeltests.accuracy.reference.definitions import NoOpinion
from tests.support.single_nodes import Chance, assert_like_the_runtime, ours

GQA, MHA = "com.microsoft.GroupQueryAttention", "com.microsoft.MultiHeadAttention"
WITH_CACHE = ("y", "keys", "values")


@pytest.fixture(params=range(24))
def chance(request):
    return Chance(request.param)


def padding(chance, *shape):
    mask = chance.integers(0, 2, *shape)
    mask[..., 0] = 1
    return mask


def test_onnx_attention(chance):
    groups, past, joined = chance.pick(1, 2, 4), chance.pick(0, 2), chance.pick(False, True)
    inputs = [chance.floats(2, 4, 3, 8), chance.floats(2, groups, 5, 8), chance.floats(2, groups, 5, 6)]
    heads = {"q_num_heads": 4, "kv_num_heads": groups} if joined else {}
    if joined:
        inputs = [each.swapaxes(1, 2).reshape(2, each.shape[2], -1) for each in inputs]
    inputs.append(chance.pick(None, chance.floats(2, 1, 3, 5 + past), padding(chance, 3, 5 + past).astype(bool)))
    if past:
        inputs += [chance.floats(2, groups, past, 8), chance.floats(2, groups, past, 6)]
    else:
        inputs += [None, None, chance.maybe(np.array([4, 5]))]
    attributes = {"is_causal": chance.pick(0, 1), "scale": chance.maybe(0.5), "softcap": chance.maybe(2.0)}
    assert_like_the_runtime("Attention", inputs, WITH_CACHE if past else ("y",), **heads, **attributes)


def test_multi_head_attention(chance):
    past, causal = chance.pick(0, 2), chance.pick(0, 1)
    new = 3 if causal or past else 5
    total = past + new
    inputs = [chance.floats(2, 3, 16), chance.floats(2, new, 16), chance.floats(2, new, 16)]
    inputs += [
        chance.maybe(chance.floats(48)),
        chance.pick(None, np.int32([2, total]), padding(chance, 2, total), padding(chance, 2, 3, total)),
        chance.maybe(chance.floats(chance.pick(1, 2), chance.pick(1, 2), 3, total)),
        *(chance.floats(2, 2, past, 8) if past else None for _ in range(2)),
    ]
    attributes = {"unidirectional": causal, "scale": chance.maybe(0.5), "mask_filter_value": chance.maybe(-1e9)}
    assert_like_the_runtime(MHA, inputs, WITH_CACHE if past else ("y",), num_heads=2, **attributes)


def test_keys_that_are_already_in_heads_get_no_bias():
    chance = Chance(0)
    inputs = [chance.floats(2, 3, 16), chance.floats(2, 2, 5, 8), chance.floats(2, 2, 5, 8), chance.floats(48)]
    assert_like_the_runtime(MHA, inputs, num_heads=2)


def test_packed_inputs_give_what_separate_ones_do():
    packed = Chance(0).floats(2, 3, 2, 3, 8)
    query, key, value = (packed[:, :, :, part].reshape(2, 3, 16) for part in range(3))
    for inputs in ([packed], [query, packed[:, :, :, 1:]]):
        np.testing.assert_array_equal(ours(MHA, inputs, num_heads=2), ours(MHA, [query, key, value], num_heads=2))


def test_attention_with_its_projection(chance):
    past, causal = chance.pick(0, 2), chance.pick(0, 1)
    sizes = None if past else chance.maybe([16, 16, 8])
    width, total = sum(sizes or [48]), 3 + past
    inputs = [chance.floats(2, 3, 12), chance.floats(12, width) / 3, chance.floats(width)]
    ends_and_starts = np.int32([2, total, 0, 1 - causal])
    inputs.append(chance.pick(None, np.int32([2, total]), ends_and_starts, padding(chance, 2, total)))
    inputs += [chance.floats(2, 2, 2, past, 8)] if past else [None, chance.maybe(chance.floats(1, 2, 3, 3))]
    attributes = {"unidirectional": causal, "scale": chance.maybe(0.5), "qkv_hidden_sizes": sizes}
    outputs = ("y", "present") if past else ("y",)
    assert_like_the_runtime("com.microsoft.Attention", inputs, outputs, num_heads=2, **attributes)


def test_group_query_attention(chance):
    new, past = chance.pick((5, [0, 0]), (1, [4, 4]), (1, [2, 4]), (3, [4]))
    batch, total, groups, rotary = len(past), new + max(past), chance.pick(1, 2), chance.pick(0, 1)
    inputs = [chance.floats(batch, new, 32 * heads) for heads in (4, groups, groups)]
    inputs = chance.pick(inputs, [np.concatenate(inputs, axis=2), None, None])
    room, pairs = chance.pick(max(past), 10), chance.pick(8, 16)
    inputs += [chance.floats(batch, groups, room, 32) if room else None for _ in range(2)]
    inputs += [np.int32(past) + new - 1, np.array(total, np.int32)]
    inputs += [chance.floats(16, pairs) if rotary else None for _ in range(2)]
    inputs.append(chance.maybe(chance.integers(0, 16, batch, new, dtype=np.int64)) if rotary and max(past) else None)
    inputs += [chance.maybe(chance.floats(batch, 1, new, total)), chance.maybe(chance.floats(4))]
    attributes = {
        "local_window_size": chance.maybe(3),
        "softcap": chance.maybe(2.0),
        "scale": chance.maybe(0.1),
        "smooth_softmax": chance.maybe(1),
        "rotary_interleaved": chance.pick(0, 1),
    }
    assert_like_the_runtime(GQA, inputs, WITH_CACHE, num_heads=4, kv_num_heads=groups, do_rotary=rotary, **attributes)


def test_a_shared_cache_may_keep_what_lies_beyond_its_length():
    new, past = np.full((1, 1, 8), 2, np.float32), np.ones((1, 1, 4, 8), np.float32)
    inputs = [new, new, new, past, past, np.int32([1]), np.int32([2])]
    readings = ours(GQA, inputs, WITH_CACHE, num_heads=1, kv_num_heads=1)
    assert [keys[0, 0, :, 0].tolist() for _, keys, _ in readings] == [[1, 2, 0, 0], [1, 2, 1, 1]]


def test_rotary_embeddings(chance):
    x, rotated = chance.pick(chance.floats(2, 3, 32), chance.floats(2, 2, 3, 16)), chance.pick(0, 8)
    cos, sin = chance.floats(2, 9, (rotated or 16) // 2)
    positions = chance.integers(0, 9, 2, 3, dtype=np.int64)
    attributes = {"interleaved": chance.pick(0, 1), "rotary_embedding_dim": rotated, "num_heads": 2}
    inputs = chance.pick([x, cos, sin, positions], [x, cos[positions], sin[positions]])
    assert_like_the_runtime("RotaryEmbedding", inputs, **attributes)
    attributes["num_heads"] = 2 if rotated else None
    inputs = [x, chance.pick(positions, np.array([4])), cos, sin]
    assert_like_the_runtime("com.microsoft.RotaryEmbedding", inputs, **attributes)


X = np.ones((1, 3, 8), np.float32)


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        (MHA, [X, X, X, None, np.int32([[0, 0, 0]])], {}),
        (MHA, [X, X, X, None, np.int32([3, 0, 3, 0, 3])], {}),
        (GQA, [X, X, X, None, None, np.int32([1]), np.int32([3])], {"kv_num_heads": 1}),
        (GQA, [X, X, X, None, None, np.int32([2]), np.int32([3])], {"kv_num_heads": 1, "sliding_window_cache": 1}),
        ("com.microsoft.Attention", [X, np.ones((8, 24), np.float32)], {"do_rotary": 1}),
    ],
)
def test_what_is_unspecified_or_not_handled_gets_no_opinion(operator, inputs, attributes):
    with pytest.raises(NoOpinion):
        ours(operator, inputs, num_heads=1, **attributes)


def test_attention_is_that_of_pytorch(chance):
    torch = pytest.importorskip("torch")
    causal, groups, scale = chance.pick(False, True), chance.pick(1, 2, 4), chance.maybe(0.5)
    inputs = [chance.floats(2, 4, 3, 8), chance.floats(2, groups, 5, 8), chance.floats(2, groups, 5, 6)]
    if not causal:
        inputs.append(chance.pick(chance.floats(2, 1, 3, 5), padding(chance, 3, 5).astype(bool)))
    attend = torch.nn.functional.scaled_dot_product_attention
    want = attend(*map(torch.from_numpy, inputs), is_causal=causal, scale=scale, enable_gqa=True)
    np.testing.assert_allclose(ours("Attention", inputs, is_causal=int(causal), scale=scale)[0][0], want, atol=1e-5)
