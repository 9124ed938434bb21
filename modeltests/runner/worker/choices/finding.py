"""Find the nodes of a graph that choose, and the tensors that depend on them."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import onnx

from modeltests.runner.worker.graphs import in_order, reads
from modeltests.suites import model_file

RANKINGS = ("NonMaxSuppression", "TopK", "ArgMax", "ArgMin")
THRESHOLDS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Floor", "Ceil", "Round")
_SIZES = ("Shape", "Size")  # their outputs do not depend on their input's values

Nodes = list[onnx.NodeProto]


def nodes_in(model: Path) -> tuple[onnx.GraphProto, Nodes]:
    """Read a graph without its large weights, and list its nodes so that each follows those that it reads from."""
    graph = model_file.load(model, weights=False).graph
    return graph, in_order(graph.node, model)


def with_inner(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield each node, followed by those of its subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from with_inner(attribute.g.node)


def following(nodes: Nodes, tensors: Iterable[str]) -> set[str]:
    """Name these tensors, and all whose values depend on theirs."""
    found = set(tensors)
    for node in nodes:
        if node.op_type not in _SIZES and not found.isdisjoint(reads(node)):
            found.update(node.output)
    return found


def choices_in(graph: onnx.GraphProto, nodes: Nodes) -> Nodes:
    """List the nodes that rank, or hold against a threshold, values which depend on the inputs."""
    varying = following(nodes, {port.name for port in graph.input} - {each.name for each in graph.initializer})
    return [node for node in nodes if node.op_type in RANKINGS + THRESHOLDS and node.output[-1] in varying]


def after(nodes: Nodes, is_source: Callable[[str], bool]) -> set[str]:
    """Name the tensors that depend on an operator of some kind, which may lie in a subgraph.

    A TopK's values are left out, since they move no further than its input does.
    """
    sources = [node for node in nodes if any(is_source(each.op_type) for each in with_inner([node]))]
    return following(nodes, (name for node in sources for name in node.output[node.op_type == "TopK" :]))


def outputs_that_jump(model: Path) -> set[str]:
    """Name the outputs on the way to which rounding can flip a choice, a quantised value or a classifier's label."""
    graph, nodes = nodes_in(model)
    chosen = following(nodes, (node.output[-1] for node in choices_in(graph, nodes)))
    others = ("Quantize", "QLinear", "Integer", "NBits", "Tree", "BeamSearch", *RANKINGS)
    jumping = chosen | after(nodes, lambda operator: any(word in operator for word in others))
    return jumping & {port.name for port in graph.output}
