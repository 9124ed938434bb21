"""Compute one node with our definition of its operator, and with ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import ValueInfoProto, helper, numpy_helper

from modeltests.accuracy.reference.definitions import MICROSOFT, by_definition


def node_of(operator, inputs, outputs=("y",), **attributes):
    """`operator` may start with its domain. An attribute of None is left out."""
    domain, _, name = operator.rpartition(".")
    names = ["" if value is None else f"x{position}" for position, value in enumerate(inputs)]
    while not names[-1]:
        names.pop()
    return helper.make_node(name, names, outputs, domain=domain, **attributes)


def ours(operator, inputs, outputs=("y",), **attributes):
    """Give the outputs under each reading."""
    return by_definition(node_of(operator, inputs, outputs, **attributes), 24, inputs)


def assert_like_the_runtime(operator, inputs, outputs=("y",), atol=2e-5, **attributes):
    """The runtime must give the usual reading."""
    node = node_of(operator, inputs, outputs, **attributes)
    weights = [
        numpy_helper.from_array(np.asarray(value), name)
        for name, value in zip(node.input, inputs, strict=False)
        if name
    ]
    graph = helper.make_graph([node], "one", [], [ValueInfoProto(name=name) for name in outputs if name], weights)
    opsets = [helper.make_opsetid("", 24 if operator == "Attention" else 23), helper.make_opsetid(MICROSOFT, 1)]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    theirs = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run(None, {})
    usual = [
        value for name, value in zip(outputs, ours(operator, inputs, outputs, **attributes)[0], strict=True) if name
    ]
    for want, got in zip(usual, theirs, strict=True):
        assert (want.shape, want.dtype) == (got.shape, got.dtype)
        np.testing.assert_allclose(got.astype(float), want.astype(float), 1e-5, atol, err_msg=str(node))


class Chance:
    """Seeded choices and tensors."""

    def __init__(self, seed):
        self._random = np.random.RandomState(seed)

    def pick(self, *choices):
        return choices[self._random.randint(len(choices))]

    def maybe(self, value):
        return self.pick(None, value)

    def floats(self, *shape):
        return np.asarray(self._random.normal(size=shape), np.float32)

    def scales(self, *shape):
        return np.asarray(self._random.uniform(0.01, 0.05, shape), np.float32)

    def integers(self, low, high, *shape, dtype=np.int32):
        return np.asarray(self._random.randint(low, high, shape)).astype(dtype)

    def bytes(self, *shape, dtype=np.uint8):
        return self.integers(0, 256, *shape, dtype=dtype)
