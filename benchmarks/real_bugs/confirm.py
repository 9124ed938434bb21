"""Confirm one of the bugs in bugs.toml in plain ONNX Runtime, on the CPU provider.

    PYTHON confirm.py MODEL.onnx NAME [OPTIMISER_TO_DISABLE ...]

Runs the model on inputs that trigger the bug NAME, and compares its output with an answer computed here in NumPy.
Prints `right` and exits 0, or prints what is wrong and exits 1. Needs only numpy and onnxruntime.
"""

import math
import multiprocessing
import sys

import numpy as np
import onnxruntime as ort

# The models' initializers, repeated here so that no answer depends on reading a model.
W = np.array([[0.5, -1.0, 0.25], [1.5, 0.75, -0.5], [-0.25, 2.0, 1.0], [1.25, -0.75, 0.5]])
B = np.array([0.1, -0.2, 0.3])
GAMMA = np.array([1.0, 0.5, 1.5, 2.0])
BETA = np.array([0.1, -0.2, 0.3, 0.0])


def normal(*shape, dtype=np.float32):
    return np.asarray(np.random.default_rng(shape or 0).normal(size=shape), dtype)


def pad(x, before, after, value=0.0):
    return np.pad(x, [(0, 0), (0, 0), (before, after), (before, after)], constant_values=value)


def pool(reduce, x, size, stride=1):
    windows = np.lib.stride_tricks.sliding_window_view(x, (size, size), axis=(2, 3))
    return reduce(windows[:, :, ::stride, ::stride], axis=(4, 5))


def layer_norm(x, axis=-1, keepdims=True):
    centred = x - x.mean(axis, np.float64, keepdims=keepdims)
    return centred / np.sqrt((centred**2).mean(axis, keepdims=keepdims) + 1e-5) * GAMMA + BETA


def nearest_ties_up(x):
    # floor((i + 0.5) * 26 / 7 - 0.5 + 0.5), in exact integers.
    index = (2 * np.arange(7) + 1) * 26 // 14
    return x[:, :, index][:, :, :, index]


def counting(*shape):
    """A batch of sequences in which token t holds the value t."""
    return np.zeros(shape, np.float32) + np.arange(shape[1], dtype=np.float32)[:, None]


def attention(query, key, value, bias=0.0):
    scores = query @ key.swapaxes(-1, -2) / np.sqrt(query.shape[-1]) + bias
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ value


def two_classes(share):
    return np.column_stack([1 - share, share])


def quantise(x, scale):
    return np.rint(x / scale).clip(-128, 127) * scale


def convolve(x, w):
    return pool(lambda windows, axis: (windows * w).sum(axis), x, len(w))


def double_linearly(x):
    matrix = np.array([np.interp(np.arange(8) / 2 - 0.25, range(4), row) for row in np.eye(4)])
    return matrix.T @ x @ matrix


def dilated_conv_transpose(x, w):
    y = np.zeros((1, 1, 11, 11))  # the last row and column are the output padding
    for i, j in np.ndindex(w.shape):
        y[:, :, 2 * i : 2 * i + 8, 2 * j : 2 * j + 8] += x * w[i, j]
    return y[:, :, 3:-3, 3:-3]


def clipped_lstm(x):
    hidden, cell, outputs = 0.0, 0.0, []
    for step in x[:, 0]:
        gates = (W @ step + BETA * hidden).clip(-1, 1)
        enter, leave, forget = 1 / (1 + np.exp(-gates[:3]))
        cell = forget * cell + enter * np.tanh(gates[3])
        hidden = leave * np.tanh(cell.clip(-1, 1))
        outputs.append(hidden)
    return np.reshape(outputs, (-1, 1, 1, 1))


def capped_attention(query, key, value, mask):
    weights = np.exp(5 * np.tanh(query @ key.swapaxes(-1, -2) / np.sqrt(8) / 5) + mask)
    return weights / weights.sum(-1, keepdims=True) @ value


# NAME: (the inputs in the model's order, the right answer as a function of them)
BUGS = {
    "pad_maxpool": ([-1 - abs(normal(1, 3, 8, 8))], lambda x: pool(np.max, pad(x, 1, 1), 3, 2)),
    "pad_averagepool": ([normal(1, 3, 8, 8)], lambda x: pool(np.mean, pad(1 / (1 + np.exp(-x)), 1, 1), 3)),
    "cast_int_bool": ([normal(2, 8)], lambda x: np.trunc(x) != 0),
    "div_mul_cast": ([normal(2, 4)], lambda x: x),
    "gemm_identity_transpose": ([normal(4, 4)], lambda x: x @ W + B),
    "matmul_scale_rank": ([normal(2, 4)], lambda x: (x @ W * 0.5)[None]),
    "matmul_transpose_twice": ([np.arange(16, dtype=np.int32).reshape(4, 4)], lambda x: x.T @ x.T),
    "matmul_batchnorm_3d": (
        [normal(2, 5, 4)],
        lambda x: (x.reshape(10, 4) @ W - [0.2, -0.1, 0.4]) / np.sqrt(np.add([1, 2, 0.5], 1e-5)) * GAMMA[:3] + B,
    ),
    "qdq_maxpool_negative_scale": ([normal(1, 2, 4, 4)], lambda x: pool(np.max, np.rint(x / 0.05) * 0.05, 2, 2)),
    "reshape_allowzero": ([normal(0, 4, 3)], lambda x: x.reshape(0, 5, 0)),
    "layernorm_keepdims": ([normal(4, 4)], lambda x: layer_norm(x, keepdims=False)),
    "relu_clip_double": ([normal(2, 8, dtype=np.float64)], lambda x: x.clip(0, 2)),
    "averagepool_end_pads": ([normal(1, 2, 6, 6)], lambda x: pool(np.mean, pad(x, 0, 2), 3)),
    "averagepool_ceil": ([normal(1, 2, 8, 8)], lambda x: pool(np.nanmean, pad(pad(x, 1, 1), 0, 1, np.nan), 3, 2)),
    "clip_int64": (
        [np.int64([[-5, 7, 2**31, 2**31 + 9, 3 * 10**9, 2**32 - 1, 2**40, 999]])],
        lambda x: x.clip(0, 1000),
    ),
    "reduce_empty_axes": ([normal(2, 4)], lambda x: x**2),
    "resize_nearest_tie": ([normal(1, 2, 26, 26)], nearest_ties_up),
    "layernorm_large_mean": ([np.float32([[50000, 50002, 50001, 50005], [9000, 9001, 9003, 9000]])], layer_norm),
    "layernorm_broadcast_scale": ([normal(2, 3, 4)], lambda x: layer_norm(x, (1, 2))),
    "max_nan": ([np.float32([[1], [np.nan], [-3]])], lambda x: np.maximum(x, 0.25)),
    "einsum_one_operand": ([normal(3, 5, 6)], lambda x: x.sum(1).T),
    "convinteger_omitted_zero_point": (
        [np.arange(16, dtype=np.uint8).reshape(1, 1, 4, 4)],
        lambda x: pool(lambda windows, axis: (windows * (np.array([[9, 3], [0, 7]]) - 4)).sum(axis), x, 2),
    ),
    "tree_categories": (
        [np.float32(list(np.ndindex(7, 7)))],
        lambda x: np.select([np.isin(x[:, :1], [2, 3]), x[:, 1:] == 0], [10, 4], -1),
    ),
    "batchnorm_1d": ([normal(6)], lambda x: (x - 0.2) / np.sqrt(2 + 1e-5) * 1.5 + 0.1),
    "tile_scalar": ([normal()], lambda x: x),
    "mha_bias_batch": (
        [np.zeros((2, 4, 16), np.float32), normal(2, 4, 16), counting(2, 4, 16), normal(2, 1, 4, 4)],
        lambda query, key, value, bias: attention(query, key, value, bias[:, 0]),  # both heads see scores of zero
    ),
    "attention_kv_heads": (
        [normal(1, 4, 3, 8), normal(1, 2, 3, 8), normal(1, 2, 3, 8) + 1],
        lambda query, key, value: attention(query, key.repeat(2, 1), value.repeat(2, 1)),
    ),
    "forest_binary": (
        [np.float32(list(np.ndindex(2, 2)))],
        lambda x: two_classes(np.where(x[:, 0] <= 0.5, 0.1, 0.45) + np.where(x[:, 1] <= 0.25, 0.15, 0.3)),
    ),
    "gqa_window": (
        [np.zeros((1, 8, 32), np.float32), normal(1, 8, 16), counting(1, 8, 16)],
        lambda query, key, value: query + [[np.mean(range(max(0, t - 3), t + 1))] for t in range(8)],
    ),
    "tree_logistic_leaves": ([normal(1, 2)], lambda x: two_classes(1 / (1 + np.exp([-1.5])))),
    "matmul_empty_batch": ([normal(0, 4, 3)], lambda x: np.zeros((0, 2, 3))),
    "logsumexp_all_masked": ([np.full(6, -np.inf, np.float32)], np.logaddexp.reduce),
    "scatternd_add_race": (
        [np.zeros((16, 64), np.float32), np.arange(65536)[:, None] % 16, np.ones((65536, 64), np.float32)],
        lambda data, indices, updates: data + 65536 / 16,
    ),
    "qdq_conv_bias_scale": (
        [normal(1, 1, 6, 6)],
        lambda x: quantise(convolve(quantise(x, 1 / 32), np.array([[32, -16], [8, 40]]) / 64) + 0.75, 1 / 16),
    ),
    "qdq_resize_linear": ([normal(1, 2, 4, 4)], lambda x: quantise(double_linearly(quantise(x, 1 / 32)), 1 / 32)),
    "convtranspose_dilated": ([normal(1, 1, 8, 8)], lambda x: dilated_conv_transpose(x, W[:2, :2])),
    "reducesum_long": ([np.full((4, 3, 1024, 1024), 0.1, np.float32)], lambda x: x.sum(dtype=np.float64)),
    "lstm_clip_cell": ([np.tile(np.float32([2, 0, 2]), (8, 1, 1))], clipped_lstm),
    "attention_softcap_mask": (
        [*normal(3, 1, 2, 4, 8), np.triu(np.full((4, 4), -np.inf, np.float32), 1)],
        capped_attention,
    ),
    "erf_nan": ([np.float32([[np.nan, 0.5, -0.5, 2, np.nan, 0, 1, -3]])], np.vectorize(math.erf)),
    "pad_reflect_wide": ([normal(1, 2, 3, 3)], lambda x: np.pad(x, [(0, 0), (0, 0), (3, 3), (3, 3)], "reflect")),
    "maxpool_ceil_window": ([normal(1, 2, 5, 5)], lambda x: pool(np.max, pad(x, 1, 1, -np.inf), 3, 3)),
    "reducel2_range": (
        [normal(2, 4) * np.float32(1e30)],
        lambda x: np.linalg.norm(np.float64(x), axis=1, keepdims=True),
    ),
}
OUTPUT = {"forest_binary": 1, "tree_logistic_leaves": 1}  # which output is checked, if it is not the first
CALLS = {"scatternd_add_race": 200}  # a race does not show in every call


def check(model, name, disabled):
    inputs, answer = BUGS[name]
    want = answer(*inputs)
    ort.set_default_logger_severity(4)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    try:
        session = ort.InferenceSession(model, options, ["CPUExecutionProvider"], disabled_optimizers=set(disabled))
    except Exception as error:
        return f"load: {error}"
    feed = {port.name: values for port, values in zip(session.get_inputs(), inputs, strict=True)}
    for _ in range(CALLS.get(name, 1)):
        try:
            got = session.run(None, feed)[OUTPUT.get(name, 0)]
        except Exception as error:
            return f"crash: {error}"
        if (verdict := compare(got, want)) != "right":
            break
    return verdict


def compare(got, want):
    if got.shape != want.shape:
        return f"wrong: shape {got.shape}, not {want.shape}"
    tolerance = {np.float16: 1e-2, np.float32: 1e-4, np.float64: 1e-4}.get(got.dtype.type, 0)
    bad = ~np.isclose(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)
    if bad.any():
        return f"wrong: {bad.sum()} of {bad.size} values, first {got[bad][0]}, not {want[bad][0]}"
    return "right"


def report(model, name, *disabled):
    verdict = check(model, name, disabled)
    print(verdict, flush=True)
    sys.exit(verdict != "right")


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[2] not in BUGS:
        sys.exit(f"{__doc__}\nNAME is one of: {', '.join(BUGS)}")
    # In a child, so that a bug which kills the process is reported too.
    child = multiprocessing.Process(target=report, args=sys.argv[1:])
    child.start()
    child.join()
    if child.exitcode < 0:
        print(f"crash: killed by signal {-child.exitcode}")
    sys.exit(child.exitcode != 0)
