"""Convert a model to FP16. Its inputs and outputs stay FP32, so its test data still fits."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import onnx
from onnxruntime.transformers import float16

from modeltests.backends.ort import custom_ops
from modeltests.backends.ort.types import with_types
from modeltests.common.nodes import in_order, with_inner

_BUILT_IN = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc")  # domains
_CONTROL_FLOW = ["If", "Loop", "Scan"]
_QUANTISED = """QuantizeLinear DequantizeLinear DynamicQuantizeLinear DynamicQuantizeMatMul MatMulIntegerToFloat QGemm
    QLinearAdd QLinearAveragePool QLinearConcat QLinearConv QLinearGlobalAveragePool QLinearLeakyRelu QLinearMatMul
    QLinearMul QLinearSigmoid QLinearSoftmax""".split()  # noqa: SIM905
KEPT_IN_FP32 = frozenset([*float16.DEFAULT_OP_BLOCK_LIST, *_QUANTISED, *_CONTROL_FLOW])


def stays_in_fp32(node: onnx.NodeProto, functions: Collection[str] = ()) -> bool:
    """Say whether a conversion leaves a node as it is. `functions` are the domains of its model's own functions."""
    return node.op_type in KEPT_IN_FP32 or _is_custom(node, functions)


def _is_custom(node: onnx.NodeProto, functions: Collection[str]) -> bool:
    """Say whether a node's kernel comes from a library of custom operators, which rarely has one for FP16."""
    return node.domain not in _BUILT_IN and node.domain not in functions and bool(custom_ops.libraries())


def convert(source: Path, destination: Path) -> float:
    """Convert a model, and return the share of its nodes, quantisation aside, that are not kept in FP32."""
    model = onnx.load(str(source), load_external_data=False)
    _stop_listing_weights_as_inputs(model)
    model = onnx.shape_inference.infer_shapes(model)  # before the weights come, since it stops at 2 GB
    onnx.load_external_data_for_model(model, str(source.parent))
    functions = {function.domain for function in model.functions}
    if custom := {name for node in model.graph.node if _is_custom(node, functions) for name in node.output}:
        model = with_types(model, destination.parent)  # or the converter would not cast what they give
    nodes = [node for node in model.graph.node if node.op_type not in ("QuantizeLinear", "DequantizeLinear")]
    total = len(nodes) + sum(1 for node in nodes for _ in _inner_nodes(node))
    share = sum(not stays_in_fp32(node, functions) for node in nodes) / max(total, 1)
    captured, scaling = _list_captures_as_inputs(model.graph), integer_scaling(model.graph)
    sums = {node.output[0] for node in nodes if node.op_type == "Cast"} & scaling
    spared = scaling | custom
    for node in nodes:
        if not spared.isdisjoint(node.output):
            node.name = f"{node.name}#{node.output[0]}"
    model = float16.convert_float_to_float16(
        model,
        keep_io_types=True,
        disable_shape_infer=True,
        op_block_list=sorted(KEPT_IN_FP32),
        node_block_list=[node.name for node in nodes if not spared.isdisjoint(node.output)],
    )
    _remove_round_trips(model.graph, sums)
    ordered = [onnx.NodeProto.FromString(node.SerializeToString()) for node in in_order(model.graph.node, source)]
    del model.graph.node[:]
    model.graph.node.extend(ordered)
    _restore_captures(model.graph, captured)
    onnx.save(model, str(destination), save_as_external_data=True, location="fp16-weights.bin")
    return share


def integer_scaling(graph: onnx.GraphProto) -> set[str]:
    """Name the outputs of the nodes that turn an integer product into floats. Its sums are too large for FP16."""
    sums = {node.output[0] for node in graph.node if node.op_type in ("MatMulInteger", "ConvInteger")}
    floats = {node.output[0] for node in graph.node if node.op_type == "Cast" and node.input[0] in sums}
    return floats | {node.output[0] for node in graph.node if node.op_type == "Mul" and floats & {*node.input}}


def _remove_round_trips(graph: onnx.GraphProto, tensors: set[str]) -> None:
    """Hand these tensors from one FP32 node to the next directly. The converter casts them to FP16 and back."""
    down = {node.output[0]: node.input[0] for node in graph.node if tensors.intersection(node.output)}
    up = {
        node.output[0]: down[node.input[0]] for node in graph.node if node.op_type == "Cast" and node.input[0] in down
    }
    for node in graph.node:
        node.input[:] = [up.get(name, name) for name in node.input]
    for unused in (up, down):
        read = {name for node in graph.node for name in node.input} | {port.name for port in graph.output}
        for index in reversed(range(len(graph.node))):
            if unused.keys() & graph.node[index].output and read.isdisjoint(graph.node[index].output):
                del graph.node[index]


def _stop_listing_weights_as_inputs(model: onnx.ModelProto) -> None:
    """Remove weights from the inputs, or the converter would keep the input FP32 and make the weight FP16."""
    weights = {tensor.name for tensor in model.graph.initializer}
    for port in [port for port in model.graph.input if port.name in weights]:
        model.graph.input.remove(port)
    model.ir_version = max(model.ir_version, 4)


def _list_captures_as_inputs(graph: onnx.GraphProto) -> dict[str, list[str]]:
    """List what a subgraph captures as its node's inputs. The converter cannot cast inside one, so it stays FP32.

    What one reads from the main graph is listed as its node's input for a while, which earns it a cast back.
    """
    outer = {port.name for port in (*graph.input, *graph.initializer)}
    outer |= {name for node in graph.node for name in node.output if name}
    captured = {}
    for index, node in enumerate(graph.node):
        if node.op_type in _CONTROL_FLOW:
            node.name = f"{node.name}#{index}"
            captured[node.name] = sorted({name for inner in _inner_nodes(node) for name in inner.input} & outer)
            node.input.extend(captured[node.name])
    return captured


def _restore_captures(graph: onnx.GraphProto, captured: dict[str, list[str]]) -> None:
    for node in graph.node:
        if names := captured.get(node.name):
            renamed = dict(zip(names, node.input[-len(names) :], strict=True))
            del node.input[-len(names) :]
            for inner in _inner_nodes(node):
                inner.input[:] = [renamed.get(name, name) for name in inner.input]


def _inner_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    return islice(with_inner([node]), 1, None)
