"""Find the nodes of a graph that choose, and the tensors that depend on them."""

import re
from collections.abc import Iterable
from pathlib import Path

import onnx

from modeltests.common.nodes import SHAPES, in_order, reads, with_inner
from modeltests.suites import model_file

RANKINGS = ("NonMaxSuppression", "TopK", "ArgMax", "ArgMin")
THRESHOLDS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Floor", "Ceil", "Round")
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)
_JUMPS = re.compile("|".join([*RANKINGS, "NonZero", "Quantize", "QLinear", "Integer", "NBits", "Search"]))

Nodes = list[onnx.NodeProto]


def following(nodes: Iterable[onnx.NodeProto], tensors: Iterable[str]) -> set[str]:
    """Name these tensors, and all whose values depend on theirs. The nodes must be in order."""
    found = set(tensors)
    for node in nodes:
        if node.op_type not in SHAPES and not found.isdisjoint(reads(node)):
            found.update(node.output)
    return found


def after(nodes: Nodes, operators: re.Pattern[str]) -> set[str]:
    """Name the tensors that depend on one of these operators, which may lie in a subgraph.

    A TopK's values are left out, since they move no further than its input does.
    """
    sources: list[str] = []
    for node in nodes:
        if any(operators.search(each.op_type) for each in with_inner([node])):
            sources += node.output[1:] if node.op_type == "TopK" else node.output
    return following(nodes, sources)


def outputs_that_jump(model: Path) -> set[str]:
    """Name the outputs on the way to which even the CPU's rounding can flip a ranking or a quantised value."""
    graph = model_file.load(model, weights=False).graph
    return after(in_order(graph.node, model), _JUMPS) & {port.name for port in graph.output}


def choices_in(graph: onnx.GraphProto) -> Nodes:
    """List the nodes that rank floats which depend on the inputs, or hold them against a threshold.

    The last output of each is its choice. The graph must have its nodes in order, and the types of its tensors.
    """
    ports = (*graph.input, *graph.value_info, *graph.output)
    floats = {port.name for port in ports if port.type.tensor_type.elem_type in _FLOATS}
    inputs = {port.name for port in graph.input} - {weight.name for weight in graph.initializer}
    varying = following(graph.node, inputs) & floats
    used = {port.name for port in graph.output}.union(*map(reads, graph.node))
    kinds = (node for node in graph.node if node.op_type in RANKINGS + THRESHOLDS)
    return [node for node in kinds if node.output[-1] in used and not varying.isdisjoint(node.input)]


def chosen_outputs(graph: onnx.GraphProto) -> list[str]:
    """List the outputs that depend on one of `choices_in` the graph."""
    chosen = following(graph.node, (node.output[-1] for node in choices_in(graph)))
    return [port.name for port in graph.output if port.name in chosen]
