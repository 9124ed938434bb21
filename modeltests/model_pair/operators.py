"""Count the operators in which the two sides differ, so that a fusion that did not happen shows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import onnx

from modeltests.common.text import counted
from modeltests.model_pair.models import Side
from modeltests.model_pair.records import OperatorCount
from modeltests.model_pair.tasks import OpenedStream
from modeltests.suites import model_file

_FUSED_IN_TRANSFORMERS = ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "EmbedLayerNormalization")


def differing(sides: Sequence[Side], opened: Mapping[int, OpenedStream]) -> list[OperatorCount]:
    """List the operators whose counts differ, in the files or as they ran. New ones come first."""
    models = [side.pair.case.model for side in sides]
    stored = [_in_file(path) for path in models] if len(set(models)) > 1 else []
    ran = [Counter(each.operators) for each in opened.values()]
    pairs = [pair if pair and all(pair) else None for pair in (stored, ran)]
    names = {name for pair in pairs if pair for name in pair[0] | pair[1] if pair[0][name] != pair[1][name]}
    found = [OperatorCount(name, *([side[name] for side in pair or ()] for pair in pairs)) for name in names]
    return sorted(found, key=_rank)


def unfused(sides: Sequence[Side]) -> list[str]:
    """Say whether an optimiser of transformers has left the attention unfused, which no difference in counts shows."""
    base, new = (_in_file(side.pair.case.model) for side in sides)
    was_optimised = any(new[name] > base[name] for name in _FUSED_IN_TRANSFORMERS)
    if not was_optimised or not new["Softmax"] or any("Attention" in name for name in new):
        return []
    left = counted(new["Softmax"], "Softmax node")
    return [f"the new model has fused operators, but no attention was fused: it still has {left} and no Attention"]


def is_quantised(model: Path) -> bool:
    """Say whether a model has an operator that may round its input to integers."""
    return any(word in name for name in _in_file(model) for word in ("Quant", "NBits", "QLinear"))


def _rank(count: OperatorCount) -> tuple[bool, bool, int, str]:
    base, new = count.stored if len(set(count.stored)) > 1 else count.ran
    return base > 0, new > 0, -abs(new - base), count.operator


def _in_file(path: Path) -> Counter[str]:
    model = model_file.load(path, weights=False)
    bodies = {(each.domain, each.name): each.node for each in model.functions}
    return _in_nodes(model.graph.node, bodies)


def _in_nodes(
    nodes: Iterable[onnx.NodeProto], bodies: Mapping[tuple[str, str], Iterable[onnx.NodeProto]]
) -> Counter[str]:
    """Count nodes with those of their subgraphs, and a function's at each call. A constant computes nothing."""
    counts = Counter[str]()
    for node in nodes:
        if (key := (node.domain, node.op_type)) in bodies:
            counts.update(_in_nodes(bodies[key], bodies))
        elif node.op_type != "Constant":
            counts[node.op_type] += 1
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                counts.update(_in_nodes(graph.node, bodies))
    return counts
