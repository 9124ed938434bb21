"""Find the layer norms that ONNX Runtime fuses on a GPU. Their kernel holds the squares in FP32."""

from collections import Counter

import onnx
from onnx import helper, numpy_helper

from modeltests.common.nodes import reads
from modeltests.worker.graphs import Graph


def inside_norms(graph: Graph, typed: onnx.ModelProto) -> set[str]:
    """Name the tensors from the square to the root of each such norm.

    It fuses `x / sqrt(mean(x ** 2) + epsilon) * scale` over the last axes, if nothing else reads those tensors. It
    does not fuse `x * (1 / sqrt(...))`.
    """

    def maker(name: str) -> onnx.NodeProto:
        node = graph.nodes[graph.maker[name]] if name in graph.maker else onnx.NodeProto(output=[name])
        return maker(node.input[0]) if node.op_type == "Cast" else node

    readers = Counter([*graph.outputs, *(name for node in graph.nodes for name in reads(node))])
    ranks = {port.name: len(port.type.tensor_type.shape.dim) for port in typed.graph.value_info}
    found = set[str]()
    for scaling in (node for node in graph.nodes if node.op_type == "Mul"):
        chain, names = list[onnx.NodeProto](), scaling.input
        for operator in ("Div", "Sqrt", "Add", "ReduceMean", "Pow"):
            if node := next((each for each in map(maker, names) if each.op_type == operator), None):
                chain.append(node)
                names = node.input
        if len(chain) < 5 or any(readers[node.output[0]] > 1 for node in chain):
            continue
        divide, _, _, mean, square = chain
        top, squared = maker(divide.input[0]), maker(square.input[0])
        is_norm = top == squared or (top.op_type == squared.op_type == "Sub" and top.input == squared.input)
        axes = {axis if axis < 0 else axis - ranks.get(mean.input[0], 0) for axis in _axes(graph, mean)}
        if is_norm and axes and axes == set(range(-len(axes), 0)):
            found.update(node.output[0] for node in chain[1:])
    return found


def _axes(graph: Graph, mean: onnx.NodeProto) -> list[int]:
    """List the axes of a ReduceMean, if they are constant."""
    name = "".join(mean.input[1:])
    if name in graph.weights:
        return list(graph.weight(name))
    holder = graph.nodes[graph.maker[name]] if name in graph.maker else mean
    for attribute in holder.attribute:
        if attribute.name in ("axes", "value", "value_ints") and holder.op_type in ("ReduceMean", "Constant"):
            value = helper.get_attribute_value(attribute)
            return list(numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value)
    return []
