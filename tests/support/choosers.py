"""Small models that choose, and a provider that rounds: the fake GPU, with real FP16 storage between its nodes."""

import numpy as np
import onnxruntime
from onnx import numpy_helper

from tests.support.models import parse, write_case

_HEAD = """g (float[400,16] x) => (float[n,4] boxes, float[n] scores)
    <int64[1] k = {50}, float overlap = {0.3}, float least = {0.6}, int64 two = {2}, int64[1] flat = {-1},
     int64[3] one_class = {1, 1, 400}, int64[3] one_image = {1, 400, 4}, float size = {0.2}> {
    place = MatMul(x, to_place)
    corner = Sigmoid(place)
    far = Add(corner, size)
    all_boxes = Concat <axis=1> (corner, far)
    logits = MatMul(x, to_score)
    column = Sigmoid(logits)
    all_scores = Reshape(column, flat)
    %s
    boxes = Gather(all_boxes, chosen)
    scores = Gather(all_scores, chosen)
}"""
WITH_TOP_K = _HEAD % "best, chosen = TopK(all_scores, k)"
WITH_NMS = (
    _HEAD
    % """by_class = Reshape(all_scores, one_class)
    by_image = Reshape(all_boxes, one_image)
    triples = NonMaxSuppression(by_image, by_class, k, overlap, least)
    chosen = Gather <axis=1> (triples, two)"""
)
ROUTER = """g (float[400,16] x) => (float[400,16] y) <int64[1] k = {2}, int64[1] middle = {1}, int64[1] last = {2}> {
    logits = MatMul(x, to_expert)
    [route] best, chosen = TopK(logits, k)
    gates = Softmax(best)
    weights = Gather(experts, chosen)
    row = Unsqueeze(x, middle)
    rows = Unsqueeze(row, middle)
    answers = MatMul(rows, weights)
    each = Squeeze(answers, last)
    gate_row = Unsqueeze(gates, middle)
    mixed = MatMul(gate_row, each)
    y = Squeeze(mixed, middle)
}"""
_SHAPES = {"to_place": (16, 2), "to_score": (16, 1), "to_expert": (16, 8), "experts": (8, 16, 16)}


def write_chooser(folder, text, change=None):
    """With one data set, whose stored outputs are the CPU's after `change`."""
    model, random = parse(text), np.random.RandomState(0)
    for name in (name for name in _SHAPES if name in text):
        weight = random.normal(0, 0.25, _SHAPES[name]).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    x = random.standard_normal((400, 16)).astype(np.float32)
    outputs = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(
        None, {"x": x}
    )
    return write_case(folder, model, ([x], change(*outputs) if change else outputs))
