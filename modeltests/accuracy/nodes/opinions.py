"""Compute single nodes independently, from the tensors that a target gave them."""

from typing import Any

import numpy as np

from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.nodes.tensors import alike, relative_error
from modeltests.accuracy.reference.evaluator import Evaluator, Step
from modeltests.worker.graphs import Graph

_KEPT_BYTES = 1 << 20  # a larger constant is computed again for each reader


class Opinions:
    """The evaluator's outputs for the nodes of a graph, for as long as its budget lasts."""

    def __init__(self, graph: Graph, seconds: float, *, follows_bodies: bool) -> None:
        self._graph, self._follows_bodies = graph, follows_bodies
        self._evaluator = Evaluator(graph.path, graph.folder, seconds)
        self._steps = [Step(node, graph.path) for node in graph.nodes]
        self._constants: dict[str, Any] = {}

    def of(self, index: int, live: Values) -> Values:
        """Give a node's outputs for the tensors in `live`, in the reading nearest to the target's, or give none."""
        step = self._steps[index]
        if (step.bodies and not self._follows_bodies) or any(_has_nan(live.get(name)) for name in step.node.input):
            return {}  # most operators leave open what becomes of NaN
        try:
            readings = self._evaluator.readings(step, self._inputs(step, live))
        except Exception:  # a failure of ours is no fault of the target's
            return {}
        named = [dict(zip(step.node.output, outputs, strict=True)) for outputs in readings]
        return min(named, key=lambda each: _distance(each, live)) if len(named) > 1 else named[0]

    def _inputs(self, step: Step, live: Values) -> Values:
        return {name: live[name] if name in live else self._constant(name) for name in self._graph.read_by(step.node)}

    def _constant(self, name: str) -> Any:
        if name in self._constants:
            return self._constants[name]
        if name in self._graph.varying:
            raise LookupError(f"the target's {name} is not at hand")
        if name not in self._graph.maker:
            return self._evaluator.weight(name)
        step = self._steps[self._graph.maker[name]]
        value = self._evaluator.outputs_of(step, self._inputs(step, {}))[list(step.node.output).index(name)]
        if getattr(value, "nbytes", 0) <= _KEPT_BYTES:
            self._constants[name] = value
        return value


def _has_nan(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and bool(np.isnan(value).any())


def _distance(reading: Values, live: Values) -> float:
    return sum(relative_error(value, live[name]) for name, value in reading.items() if alike(value, live.get(name)))
