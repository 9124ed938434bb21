"""The models of the self-test. Their answers come from `onnx.reference`, or are known."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto

from modeltests.backends.tensorrt import fp16_proof
from modeltests.suites.builtin.graph import Generated, Graph
from modeltests.suites.builtin.models import cnn_classifier
from modeltests.suites.builtin.suite import write_case
from modeltests.suites.data.data_sets import open_data_sets, read_signature
from modeltests.suites.data.values import write_data_set

_FLOAT = TensorProto.FLOAT


def write_right_and_wrong(suite: Path) -> Path:
    """Write a classifier twice: with its answers, and with one value of them changed."""
    generated = cnn_classifier()
    for port in (*generated.model.graph.input, *generated.model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    generated.inputs[1:] = [{"image": np.concatenate([inputs["image"] for inputs in generated.inputs[1:]])}]
    write_case(generated, suite / "right/model.onnx")
    folders = write_case(generated, suite / "wrong/model.onnx")
    data = open_data_sets(folders, read_signature(suite / "wrong/model.onnx"))[-1]
    outputs = [value.copy() for value in data.outputs().values()]
    outputs[0].flat[-1] += 1
    write_data_set(data.folder, "output", data.signature.outputs, outputs)
    return suite


def write_awkward(suite: Path, *, split: bool, fp16: bool) -> Path:
    """Write a model whose output's size depends on its data, and if asked, two split ones and the proof of FP16."""
    write_case(_data_dependent(), suite / "data-dependent/model.onnx")
    if split:
        write_case(split_at_no_shape(), suite / "no-shape/model.onnx")
        write_case(split_between_inputs(), suite / "two-inputs/model.onnx")
    if fp16:
        model, (inputs, answer), folder = fp16_proof.model(), fp16_proof.data(), suite / "fp16/test_data_set_0"
        write_data_set(folder, "input", list(model.graph.input), list(inputs.values()))
        write_data_set(folder, "output", list(model.graph.output), [answer])
        (folder.parent / "model.onnx").write_bytes(model.SerializeToString())
    return suite


def split_at_no_shape() -> Generated:
    """Make a graph that is split at a Det, which TensorRT lacks. The runtime cannot infer the size of its result."""
    g = Graph(0)
    matrices = g.op("Concat", g.op("Tanh", "x"), g.op("Sigmoid", "x"), axis=0)
    g.op("Tanh", g.op("Add", g.op("Det", matrices), 0.5), out="y")
    model = g.model("no-shape", {"x": (_FLOAT, ["n", 3, 3])}, {"y": (_FLOAT, ["m"])})
    return Generated(model, [{"x": g.normal(count, 3, 3)} for count in (2, 3)])


def split_between_inputs() -> Generated:
    """Make a graph that is split into two pieces, each with a dynamic input of its own."""
    g = Graph(0)
    matrix = g.op("Tanh", g.op("ReduceMean", "a", np.array([0]), keepdims=0))
    g.op("Tanh", g.op("Add", g.op("Det", matrix), "b"), out="y")
    model = g.model("two-inputs", {"a": (_FLOAT, ["n", 3, 3]), "b": (_FLOAT, ["m", 4])}, {"y": (_FLOAT, ["m", 4])})
    return Generated(model, [{"a": g.normal(count, 3, 3), "b": g.normal(count + 1, 4)} for count in (2, 3)])


def _data_dependent() -> Generated:
    g = Graph(0)
    g.op("NonZero", g.op("Greater", g.op("Add", g.op("Tanh", "x"), "x"), 0.25), out="y")
    model = g.model("data-dependent", {"x": (_FLOAT, [4, 8])}, {"y": (TensorProto.INT64, [2, "found"])})

    def signs(share: float) -> dict[str, Any]:  # far from the threshold, so that rounding moves none across it
        return {"x": np.where(g.random.uniform(size=(4, 8)) < share, 1, -1).astype(np.float32)}

    return Generated(model, [signs(0.3), signs(0.8)])
