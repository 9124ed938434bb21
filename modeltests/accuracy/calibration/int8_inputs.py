"""Find the products with quantised weights whose kernels may round their other input to int8, a block at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import onnx
from onnx import TensorProto

from modeltests.common.nodes import with_inner

_INT8_LEVEL = 4  # of MatMulNBits' `accuracy_level`
_USUAL_BLOCK = 32  # what the optimiser chooses for weights that are not quantised in blocks
_BYTES = (TensorProto.INT8, TensorProto.UINT8)
_FEWER_BITS = [number for name, number in TensorProto.DataType.items() if name.endswith(("INT2", "INT4"))]


class Blocks(NamedTuple):
    """How the last axis of an input is divided. The values of a block share a scale."""

    length: int
    size: int


def int8_inputs(graph: onnx.GraphProto, *, optimised: bool) -> dict[tuple[str, str], Blocks]:
    """Give the blocks of each such product, by its operator and its output, whose name an If around it may share.

    A MatMulNBits says so itself. With `optimised`, those count too that ONNX Runtime makes of a DequantizeLinear and a
    product.
    """
    nodes = list(with_inner(graph.node))
    found = dict(_fused(graph, nodes)) if optimised else {}
    for node in nodes:
        if node.op_type == "MatMulNBits" and (given := _integers(node)).get("accuracy_level") == _INT8_LEVEL:
            found[node.op_type, node.output[0]] = Blocks(given["K"], given["block_size"])
    return found


def _fused(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> Iterator[tuple[tuple[str, str], Blocks]]:
    graphs = [graph, *(attribute.g for node in nodes for attribute in node.attribute)]
    constants = {tensor.name: tensor for each in graphs for tensor in each.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in nodes if node.op_type == "Constant"}
    for node in nodes:  # tied embeddings are transposed, which the optimiser folds before it fuses
        if node.op_type == "Transpose" and (stored := constants.get(node.input[0])):
            constants[node.output[0]] = TensorProto(dims=stored.dims[::-1], data_type=stored.data_type)
    types = {port.name: port.type.tensor_type.elem_type for each in graphs for port in (*each.input, *each.value_info)}
    makers = {node.output[0]: node for node in nodes if node.op_type == "DequantizeLinear"}
    for node in nodes:
        if node.op_type not in ("MatMul", "Gemm") or node.input[1] not in makers:
            continue
        first, second, given = makers.get(node.input[0]), makers[node.input[1]], _integers(node)
        weight = constants.get(second.input[0])
        if weight is None or len(weight.dims) != 2 or given.get("transA") or given.get("transB"):
            continue
        of_bytes = first is not None and types.get(first.input[0]) in _BYTES  # two such make an exact integer product
        if weight.data_type in _FEWER_BITS or (weight.data_type in _BYTES and not of_bytes):
            size = _integers(second).get("block_size") or _USUAL_BLOCK
            yield (node.op_type, node.output[0]), Blocks(weight.dims[0], size)


def _integers(node: onnx.NodeProto) -> dict[str, int]:
    return {attribute.name: attribute.i for attribute in node.attribute}
