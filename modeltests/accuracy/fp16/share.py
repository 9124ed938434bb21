"""Say how much of a model computes in FP16. Its `value_info` must hold the types of its tensors."""

from typing import NamedTuple

import onnx

from modeltests.accuracy.calibration.formats import MOVES, OF_TYPE, PRODUCTS
from modeltests.common.nodes import SHAPES, with_inner


class Share(NamedTuple):
    """How many of the nodes of one kind compute in FP16."""

    in_fp16: int
    total: int
    kind: str


def has_fp16(model: onnx.ModelProto) -> bool:
    """Say whether any node does more with an FP16 tensor than cast it."""
    return any(is_fp16 for _, is_fp16 in _float_nodes(model))


def share_in_fp16(model: onnx.ModelProto) -> Share:
    """Count the nodes that do a model's work: its products, or else those that compute, or else those that move."""
    nodes = [(operator, is_fp16) for operator, is_fp16 in _float_nodes(model) if "uantizeLinear" not in operator]
    if products := [is_fp16 for operator, is_fp16 in nodes if PRODUCTS.search(operator)]:
        return Share(sum(products), len(products), "product")
    others = [is_fp16 for operator, is_fp16 in nodes if operator not in MOVES] or [is_fp16 for _, is_fp16 in nodes]
    return Share(sum(others), len(others), "node")


def _float_nodes(model: onnx.ModelProto) -> list[tuple[str, bool]]:
    """Give the operator of each node that reads floats, in subgraphs too, and whether any of those is FP16."""
    nodes = list(with_inner(model.graph.node))
    types = dict[str, int]()
    for graph in (model.graph, *(each.g for node in nodes for each in node.attribute)):
        ports = (*graph.input, *graph.value_info, *graph.output)
        types |= {port.name: port.type.tensor_type.elem_type for port in ports}
        types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    return [
        (node.op_type, onnx.TensorProto.FLOAT16 in read)
        for node in nodes
        if node.op_type not in ("Cast", "CastLike", *SHAPES)
        and (read := OF_TYPE.keys() & {types.get(name) for name in node.input})
    ]
