"""Single nodes, for the tests of the independent answer."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from modeltests.accuracy.reference.definitions import by_definition
from modeltests.accuracy.reference.known_faults import known_fault

ML = "ai.onnx.ml"


def text(*words):
    return np.array(words, object)


def ones(*shape):
    return np.ones(shape, np.float32)


class Node:
    """One node with its inputs, which runs on ONNX Runtime, on `onnx.reference` or by our definition."""

    def __init__(self, operator, opset, *inputs, outputs=1, **attributes):
        self.opset, self.inputs = opset, [x if x is None or isinstance(x, list) else np.asarray(x) for x in inputs]
        self._made_of = operator, outputs, attributes
        names = ["" if x is None else f"x{k}" for k, x in enumerate(inputs)]
        self.proto = helper.make_node(operator, names, [f"y{k}" for k in range(outputs)], **attributes)
        self._fed = {name: x for name, x in zip(names, self.inputs, strict=True) if name}

    def but(self, opset=None, **changes):
        """The same node with other attributes, or other inputs x0, x1 and so on."""
        operator, outputs, attributes = self._made_of
        inputs = [changes.pop(f"x{k}", x) for k, x in enumerate(self.inputs)]
        return Node(operator, opset or self.opset, *inputs, **{"outputs": outputs, **attributes, **changes})

    def fault(self):
        return known_fault(self.proto, self.opset, self.inputs)

    def readings(self):
        return by_definition(self.proto, self.opset, self.inputs)

    def _model(self):
        inputs = [
            helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)
            if isinstance(x, list)
            else helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self._fed.items()
        ]
        outputs = list(map(helper.make_empty_tensor_value_info, self.proto.output))
        opsets = [helper.make_opsetid(*each) for each in {"": 17, self.proto.domain: self.opset}.items()]
        return helper.make_model(
            helper.make_graph([self.proto], "g", inputs, outputs), opset_imports=opsets, ir_version=9
        )

    def on_runtime(self):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = onnxruntime.InferenceSession(self._model().SerializeToString(), options, ["CPUExecutionProvider"])
        return session.run(None, self._fed)

    def on_evaluator(self):
        return ReferenceEvaluator(self._model()).run(None, self._fed)


def same(a, b, rtol=1e-4, atol=1e-5):
    """Whether two values, or lists or maps of them, agree in shape, type and content."""
    if isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key], rtol, atol) for key in b)
    if isinstance(b, list):
        return len(a) == len(b) and all(same(x, y, rtol, atol) for x, y in zip(a, b, strict=True))
    a, b = np.asarray(a), np.asarray(b)
    if a.shape != b.shape or b.dtype.kind in "OUiub":
        return a.shape == b.shape and (b.dtype.kind in "OU" or a.dtype == b.dtype) and a.tolist() == b.tolist()
    return a.dtype == b.dtype and np.allclose(a.astype(float), b.astype(float), rtol, atol, equal_nan=True)
