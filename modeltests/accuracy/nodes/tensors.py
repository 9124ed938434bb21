"""Match the tensors of two graphs, and measure how far apart two of them are."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import compare_tensors, is_float
from modeltests.accuracy.comparing.fills import MASK
from modeltests.results.tolerances import Tolerance
from modeltests.suites.data.data_sets import in_float_types, read_signature
from modeltests.worker.graphs import Graph, Values


def relative_error(reference: Any, actual: Any) -> float:
    """Divide the largest error by the reference's largest value, which means the same at any depth of a graph."""
    if reference.shape != actual.shape:
        return math.inf
    if not is_float(reference.dtype):
        found = compare_tensors(reference, actual, Tolerance())
        tied = reference.itemsize == 1 and reference.dtype.kind in "iu" and found.max_abs_error <= 1  # by a quantiser
        return 0.0 if tied and found.differing < 0.01 * found.total else found.differing / max(1, found.total)
    found = compare_tensors(reference, actual := actual.astype(reference.dtype), Tolerance())
    if (found.largest or 0) >= MASK:
        small, huge = np.abs(reference) < (found.largest or 0) / 100, np.abs(reference) > (found.largest or 0) / 2
        if small.any() and (small | huge).all():  # an attention mask, whose fill would dwarf any error in the rest
            return max(relative_error(reference[part], actual[part]) for part in (small, huge))
    return found.max_abs_error / (found.largest or 1.0)


def under_the_targets_names(values: Values, original: Graph, graph: Graph) -> Values:
    """Key the reference's tensors by the names that they have in the target's graph, whose outputs may be renamed."""
    renamed = dict(values)
    if not set(original.outputs) <= set(graph.outputs):
        renamed |= {own: values[name] for name, own in zip(original.outputs, graph.outputs, strict=False)}
    dropped, sources = dropped_activations(original, graph), dequantised(graph)
    for activation, stand_in in dropped.items():
        if restored := [name for name, source in sources.items() if source == stand_in]:
            renamed.pop(activation, None)
            renamed |= dict.fromkeys(restored, values[activation])
    return renamed


def dequantised(graph: Graph) -> dict[str, str]:
    """Map the result of each quantisation and dequantisation to the tensor that went into them."""
    sources = {node.output[0]: node.input[0] for node in graph.nodes if node.op_type == "QuantizeLinear"}
    restoring = (node for node in graph.nodes if node.op_type == "DequantizeLinear" and node.input[0] in sources)
    return {node.output[0]: sources[node.input[0]] for node in restoring}


def dropped_activations(original: Graph, graph: Graph) -> dict[str, str]:
    """Map the output of each Relu or Clip that a quantiser has dropped to the tensor whose range does its work.

    That is the tensor before it, which has either kept its name or taken the activation's.
    """
    rounded = set(dequantised(graph).values())
    dropped = {}
    for node in original.nodes:
        if node.op_type not in ("Relu", "Clip"):
            continue
        before, after = node.input[0], node.output[0]
        if after in graph.maker:
            if after in rounded and graph.nodes[graph.maker[after]].op_type != node.op_type:
                dropped[after] = after
        elif f"{after}_quantized" not in graph.maker and (before in rounded or f"{before}_quantized" in graph.maker):
            dropped[after] = before
    return dropped


def alike(reference: Any, target: Any) -> bool:
    """Say whether two values are tensors of one type, or of two float types."""
    if not (isinstance(reference, np.ndarray) and isinstance(target, np.ndarray)):
        return False
    return bool(reference.dtype == target.dtype or (is_float(reference.dtype) and is_float(target.dtype)))


def inputs_for(inputs: Values, model: Path, names: list[str]) -> dict[str, Any]:
    """Adapt inputs to another model: by position where its names differ, and in its float type."""
    ports = read_signature(model).inputs
    by_name = all(port.name in inputs for port in ports)
    values = {port.name: inputs[port.name if by_name else name] for port, name in zip(ports, names, strict=False)}
    return in_float_types(values, ports)
