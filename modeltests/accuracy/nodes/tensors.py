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
    """Key the reference's tensors by the names that they have in the target's graph.

    A converter may rename the outputs. A quantiser drops a Relu and gives its name to the tensor before it.
    """
    renamed = dict(values)
    if not set(original.outputs) <= set(graph.outputs):
        renamed |= {own: values[name] for name, own in zip(original.outputs, graph.outputs, strict=False)}
    for node in (node for node in graph.nodes if node.op_type == "DequantizeLinear" and node.input[0] in graph.maker):
        name = next(iter(graph.nodes[graph.maker[node.input[0]]].input), "")
        makers = [each.nodes[each.maker[name]].op_type for each in (original, graph) if name in each.maker]
        if len(set(makers)) == 2 and makers[0] in ("Relu", "Clip"):
            renamed[node.output[0]] = values[name]
            renamed.pop(name, None)
    return renamed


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
