"""Walk the nodes of an ONNX graph, with those of their subgraphs."""

from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx

from modeltests.common.errors import CaseError

CONTROL_FLOW = ("If", "Loop", "Scan")
SHAPES = ("Shape", "Size")  # they read no values


def with_inner(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield each node, followed by those of its subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from with_inner(attribute.g.node)


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """Yield the names of a node's inputs, and of whatever its subgraphs use from outside."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            own = {name for inner in graph.node for name in inner.output}
            used = [*(name for inner in graph.node for name in reads(inner)), *(port.name for port in graph.output)]
            yield from (name for name in used if name not in own)


def in_order(nodes: Sequence[onnx.NodeProto], path: Path) -> list[onnx.NodeProto]:
    """Sort nodes so that each follows those that it reads from. An order that does so already is kept."""
    maker = {name: index for index, node in enumerate(nodes) for name in node.output}
    before = {n: {maker[name] for name in reads(node) if name in maker} - {n} for n, node in enumerate(nodes)}
    if all(other < index for index, others in before.items() for other in others):
        return list(nodes)
    try:
        return [nodes[index] for index in TopologicalSorter(before).static_order()]
    except CycleError:
        raise CaseError(f"{path}: its graph has a cycle. Get a fresh copy.") from None
