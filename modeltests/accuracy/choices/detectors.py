"""Recognise a detector by its graph and its outputs, so that it is compared as one with no rule."""

import functools
import glob
import re
from pathlib import Path
from typing import Any, NamedTuple

from onnx import numpy_helper

from modeltests.accuracy.choices.finding import after
from modeltests.accuracy.comparing.layouts import find_layout
from modeltests.accuracy.comparing.outputs import Values
from modeltests.common.files import Version, version_of
from modeltests.common.nodes import in_order, with_inner
from modeltests.results.tolerances import Override, Tolerances
from modeltests.suites import model_file

_SELECTING = re.compile("^(NonMaxSuppression|TopK)$")


class _Selection(NamedTuple):
    """What a graph says about the list that it selects."""

    tensors: set[str]  # that depend on the selection
    score_threshold: float | None
    max_detections: int | None


def for_detections(tolerances: Tolerances, model: Path | None, expected: Values, *, edges: bool = True) -> Tolerances:
    """Have a detector's outputs compared as detections, unless a rule chooses a method for one of them.

    With `edges`, a detection may be lost if it nearly ties with the graph's threshold or with the end of a full list.
    """
    layout = find_layout(expected) if model else None
    if not model or not layout or any(tolerances.sets("compare", name) for name in layout.names):
        return tolerances
    selection = _selection(model, version_of(model))
    if layout.names[0] not in selection.tensors:
        return tolerances
    settings: dict[str, Any] = {"compare": "detections", "min_iou": None}
    if edges:
        settings["max_detections"] = selection.max_detections
        threshold = selection.score_threshold
        if threshold is not None and (layout.read(expected).scores >= threshold).all():  # or they are other scores
            settings["score_threshold"] = threshold
    return Tolerances((Override(settings, tuple(map(glob.escape, layout.names))), *tolerances.overrides))


@functools.lru_cache(maxsize=8)
def _selection(model: Path, _version: Version) -> _Selection:
    graph = model_file.load(model, weights=False).graph
    nodes = in_order(graph.node, model)
    every = list(with_inner(nodes))
    constants = {weight.name: weight for weight in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in every if node.op_type == "Constant"}

    def number(names: list[str]) -> Any:
        tensor = constants.get(names[0]) if names else None
        if tensor is None or not tensor.data_type or list(tensor.dims) not in ([], [1]):
            return None
        return numpy_helper.to_array(tensor, str(model.parent)).item()

    threshold = most = None
    for node in every:  # the last one has the last word
        if node.op_type == "NonMaxSuppression":
            most, threshold = number(node.input[2:3]), number(node.input[4:5])
        elif node.op_type == "TopK":
            most = number(node.input[1:2])
    return _Selection(after(nodes, _SELECTING), threshold, most)
