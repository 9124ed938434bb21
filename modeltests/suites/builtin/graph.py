"""A few lines of shorthand for writing ONNX graphs with seeded weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Pinned, because the newest that onnx writes is more than ONNX Runtime reads.
OPSET = 19
IR_VERSION = 9

Port = tuple[int, Sequence[int | str]]  # element type and shape


@dataclass(frozen=True)
class Generated:
    """A model with the inputs to test it on."""

    model: onnx.ModelProto
    inputs: list[dict[str, Any]]  # one entry a data set
    files: dict[str, str] = field(default_factory=dict)  # the text of each file that lies beside the model


class Graph:
    """A graph that is built one node at a time."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.RandomState(seed)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def op(
        self, op_type: str, *inputs: Any, out: str | None = None, more: Sequence[str] = (), **attributes: Any
    ) -> str:
        """Add a node and return its first output's name. An input that is not a name becomes a constant."""
        name = f"{op_type}_{len(self._nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self._nodes.append(helper.make_node(op_type, names, [out or f"{name}_out", *more], name, **attributes))
        return out or f"{name}_out"

    def normal(self, *shape: int, scale: float = 1.0) -> Any:
        """Draw normally distributed float32 values."""
        return (self.random.standard_normal(shape) * scale).astype(np.float32)

    def conv(self, x: str, before: int, after: int, stride: int = 1, size: int = 3) -> str:
        """Add a convolution from `before` channels to `after`."""
        weight = self.normal(after, before, size, size, scale=(2 / (before * size * size)) ** 0.5)
        return self.op("Conv", x, weight, self.normal(after, scale=0.1), strides=[stride] * 2, pads=[size // 2] * 4)

    def dense(self, x: str, before: int, after: int, gain: float = 1.0, out: str | None = None) -> str:
        """Add a fully connected layer from `before` features to `after`."""
        product = self.op("MatMul", x, self.normal(before, after, scale=gain / before**0.5))
        return self.op("Add", product, self.normal(after, scale=0.1), out=out)

    def pictures(self, count: int, size: int) -> Any:
        """Draw noise with a different contrast and brightness in each channel, so that answers vary."""
        contrast = self.random.uniform(0.2, 1.0, (count, 3, 1, 1)).astype(np.float32)
        return self.normal(count, 3, size, size) * contrast + self.normal(count, 3, 1, 1, scale=0.7)

    def model(self, name: str, inputs: dict[str, Port], outputs: dict[str, Port]) -> onnx.ModelProto:
        """Make a model of the nodes so far."""

        def ports(described: dict[str, Port]) -> list[onnx.ValueInfoProto]:
            return [helper.make_tensor_value_info(port, *kind) for port, kind in described.items()]

        graph = helper.make_graph(self._nodes, name, ports(inputs), ports(outputs), self._constants)
        opsets = {"": OPSET} | {node.domain: 1 for node in self._nodes if node.domain}
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=IR_VERSION)

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name
