"""Find the element type of every tensor of a graph, also past operators that onnx does not know."""

from contextlib import suppress

import onnx
from onnx import TensorProto, defs, shape_inference

from modeltests.worker.graphs import Graph

FLOATS = frozenset({TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16})
LOW = frozenset(
    kind for name, kind in TensorProto.DataType.items() if name[-1] in "48" or "16" in name or "FLOAT8" in name
) - {TensorProto.INT64, TensorProto.UINT64, TensorProto.COMPLEX64, TensorProto.COMPLEX128}


def element_types(graph: Graph) -> dict[str, int]:
    """Map each tensor to its element type, which is 0 for a sequence and where it cannot be told."""
    model = graph.whole()
    with suppress(shape_inference.InferenceError, onnx.checker.ValidationError):
        model = shape_inference.infer_shapes(model)
    ports = (*model.graph.value_info, *model.graph.output, *model.graph.input)
    types = {port.name: port.type.tensor_type.elem_type for port in ports if port.type.WhichOneof("value")}
    types |= {tensor.name: tensor.data_type for tensor in model.graph.initializer}
    for node in graph.nodes:
        for position, name in enumerate(node.output):
            if name and name not in types:
                types[name] = _made_by(node, position, [types.get(each, 0) for each in node.input])
    return types


def _made_by(node: onnx.NodeProto, position: int, inputs: list[int]) -> int:
    for attribute in node.attribute:
        if attribute.name in ("to", "dtype", "value"):
            return int(attribute.i or attribute.t.data_type)
    if node.op_type == "QuantizeLinear":
        return inputs[2] if inputs[2:] else int(TensorProto.UINT8)
    if node.op_type.startswith("QLinear") or (node.op_type == "QGemm" and any(node.input[7:])):
        return next((kind for kind in inputs if kind in (TensorProto.INT8, TensorProto.UINT8)), 0)
    if node.op_type.endswith("EmbedLayerNormalization") and position == 1:
        return int(TensorProto.INT32)
    if node.op_type == "DequantizeLinear" or not defs.has(node.op_type, node.domain):
        return next((kind for kind in inputs if kind in FLOATS), 0)
    schema = defs.get_schema(node.op_type, domain=node.domain)
    made = schema.outputs[min(position, len(schema.outputs) - 1)]
    if len(made.types) == 1 and (only := min(made.types)).startswith("tensor("):
        return int(TensorProto.DataType.Value(only.removeprefix("tensor(").removesuffix(")").upper()))
    alike = (kind for kind, port in zip(inputs, schema.inputs, strict=False) if port.type_str == made.type_str)
    return next(filter(None, alike), 0)
