"""The generated models."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from modeltests.suites.builtin.decoder import decoder
from modeltests.suites.builtin.graph import Generated, Graph

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


def cnn_classifier() -> Generated:
    """Build a small residual network."""
    g = Graph(seed=1)

    def block(x: str, before: int, after: int, stride: int = 1) -> str:
        scale, variance = 1 + g.normal(after, scale=0.1), g.random.uniform(0.8, 1.6, after)
        shift, mean = g.normal(after, scale=0.1), g.normal(after, scale=0.1)
        return g.op("BatchNormalization", g.conv(x, before, after, stride), scale, shift, mean, variance)

    x = g.op("Relu", block("image", 3, 16, stride=2))
    x = g.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = g.op("Relu", g.op("Add", x, block(g.op("Relu", block(x, 16, 16)), 16, 16)))
    x = g.op("Flatten", g.op("GlobalAveragePool", g.op("Relu", block(x, 16, 32, stride=2))))
    logits = g.op("Gemm", x, g.normal(32, 10, scale=0.15), g.normal(10, scale=0.1), out="logits")
    g.op("Softmax", logits, out="probabilities")
    scores = (FLOAT, [1, 10])
    model = g.model("cnn", {"image": (FLOAT, [1, 3, 32, 32])}, {"logits": scores, "probabilities": scores})
    return Generated(model, [{"image": g.pictures(1, 32)} for _ in range(3)])


def nms_detector() -> Generated:
    """Build a single-shot detector of coloured patches on an 8 x 8 grid, ending in non-maximum suppression.

    Scores and overlaps lie far from each other and from the thresholds, so rounding cannot reorder boxes.
    """
    g = Graph(seed=2)
    features = g.op("Relu", g.conv(g.op("Relu", g.conv("image", 3, 8, stride=2)), 8, 16, stride=2))

    def head(channels: int, reach: float) -> str:
        return g.op("Mul", g.op("Tanh", g.conv(features, 16, channels, size=1)), reach)

    def by_cell(x: str, channels: int) -> str:
        return g.op("Transpose", g.op("Reshape", x, [channels, 64]), perm=[1, 0])

    brightness = g.op("AveragePool", "image", kernel_shape=[4, 4], strides=[4, 4])
    logits = g.op("Add", g.op("Sub", g.op("Mul", brightness, 6.0), 2.5), head(3, reach=0.1))
    class_scores = by_cell(g.op("Sigmoid", logits), 3)
    scores = g.op("ReduceMax", class_scores, [1], keepdims=0)
    labels = g.op("ArgMax", class_scores, axis=1, keepdims=0)
    corners = np.indices((8, 8)).reshape(2, 64).T
    boxes = g.op("Add", by_cell(head(4, reach=0.01), 4), np.hstack([corners - 1, corners + 2]) / 8)
    candidates = g.op("Reshape", boxes, [1, 64, 4]), g.op("Reshape", scores, [1, 1, 64])
    kept = g.op("Gather", g.op("NonMaxSuppression", *candidates, [10], [0.35], [0.4]), 2, axis=1)
    for name, source in (("boxes", boxes), ("labels", labels), ("scores", scores)):
        g.op("Gather", source, kept, axis=0, out=name)

    def scene(patches: int) -> Any:
        image = g.random.uniform(0, 0.1, (1, 3, 32, 32)).astype(np.float32)
        for rank, place in enumerate(g.random.permutation(4)[:patches]):
            top, left, colour = 4 + 16 * (place // 2), 4 + 16 * (place % 2), (rank + patches) % 3
            image[0, colour, top : top + 4, left : left + 8] += 0.4  # the dimmer half gives a box to suppress
            image[0, colour, top : top + 4, left : left + 4] += 0.45 - 0.11 * rank
        return image

    outputs = {"boxes": (FLOAT, ["found", 4]), "labels": (INT64, ["found"]), "scores": (FLOAT, ["found"])}
    model = g.model("detector", {"image": (FLOAT, [1, 3, 32, 32])}, outputs)  # type: ignore[arg-type]
    return Generated(model, [{"image": scene(patches)} for patches in (4, 2, 3)])


def transformer_encoder() -> Generated:
    """Build two BERT layers with a free batch size and sequence length."""
    g = Graph(seed=3)
    width, heads, vocabulary = 64, 4, 200

    def normalise(x: str, out: str | None = None) -> str:
        return g.op("LayerNormalization", x, 1 + g.normal(width, scale=0.1), g.normal(width, scale=0.1), out=out)

    def project(x: str, order: list[int]) -> str:
        return g.op("Transpose", g.op("Reshape", g.dense(x, width, width), [0, 0, heads, -1]), perm=order)

    length = g.op("Shape", "input_ids", start=1, end=2)
    positions = g.op("Slice", g.normal(512, width), [0], length, [0])
    x = normalise(g.op("Add", g.op("Gather", g.normal(vocabulary, width), "input_ids"), positions))
    ignored = g.op("Sub", 1.0, g.op("Cast", g.op("Unsqueeze", "attention_mask", [1, 2]), to=FLOAT))
    penalty = g.op("Mul", ignored, -10000.0)
    for out in (None, "hidden"):
        similarity = g.op("MatMul", project(x, [0, 2, 1, 3]), project(x, [0, 2, 3, 1]))
        attention = g.op("Softmax", g.op("Add", g.op("Mul", similarity, (width / heads) ** -0.5), penalty))
        mixed = g.op("Transpose", g.op("MatMul", attention, project(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        x = normalise(g.op("Add", x, g.dense(g.op("Reshape", mixed, [0, 0, width]), width, width)))
        wide = g.dense(x, width, 4 * width)
        gelu = g.op("Mul", g.op("Mul", wide, g.op("Add", g.op("Erf", g.op("Div", wide, 2**0.5)), 1.0)), 0.5)
        x = normalise(g.op("Add", x, g.dense(gelu, 4 * width, width)), out)
    g.op("Tanh", g.dense(g.op("Gather", x, 0, axis=1), width, width), out="pooled")

    def sentences(batch: int, tokens: int) -> dict[str, Any]:
        mask = np.arange(tokens) < g.random.randint(tokens // 2, tokens, (batch, 1))
        ids = g.random.randint(0, vocabulary, (batch, tokens))
        return {"input_ids": ids.astype(np.int64), "attention_mask": mask.astype(np.int64)}

    text = (INT64, ["batch", "tokens"])
    model = g.model(
        "encoder",
        {"input_ids": text, "attention_mask": text},
        {"hidden": (FLOAT, ["batch", "tokens", width]), "pooled": (FLOAT, ["batch", width])},
    )
    return Generated(model, [sentences(1, 16), sentences(2, 40), sentences(3, 7)])


def quantised_classifier() -> Generated:
    """Build an int8 network in QDQ form, on which integer and float kernels agree to the bit.

    Scales are powers of two, so every product and sum is exact. Weights keep to 7 bits, because x86 kernels
    without VNNI saturate on 8. Sums are odd (even weights, odd biases), so none falls on a rounding tie.
    """
    g = Graph(seed=4)

    def quantise(x: str, scale: float) -> str:
        return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, np.int8(0)), scale, np.int8(0))

    def weights(scale: float, *shape: int) -> str:
        return g.op("DequantizeLinear", (2 * g.random.randint(-31, 32, shape)).astype(np.int8), scale, np.int8(0))

    def biases(scale: float, count: int) -> Any:
        return (2 * g.random.randint(-200, 200, count) + 1) * scale

    x, scale = quantise("image", 2**-5), 2**-5
    for before, after, weight_scale in ((3, 16, 2**-7), (16, 32, 2**-8)):
        kernel, bias = weights(weight_scale, after, before, 3, 3), biases(scale * weight_scale, after)
        x, scale = g.op("Conv", x, kernel, bias, strides=[2, 2], pads=[1] * 4), 2**-4
        x = quantise(g.op("Relu", quantise(x, scale)), scale)
    # A Gemm here would become MatMulNBits, which rounds its input once more.
    g.op("Flatten", g.op("Conv", x, weights(2**-10, 10, 32, 4, 4), biases(scale * 2**-10, 10)), out="logits")
    model = g.model("quantised", {"image": (FLOAT, [1, 3, 16, 16])}, {"logits": (FLOAT, [1, 10])})
    return Generated(model, [{"image": np.round(g.pictures(1, 16) * 32) / 32} for _ in range(3)])


MODELS: dict[str, Callable[[], Generated]] = {
    "cnn-classifier": cnn_classifier,
    "nms-detector": nms_detector,
    "quantised-classifier": quantised_classifier,
    "text-decoder": decoder,
    "transformer-encoder": transformer_encoder,
}
