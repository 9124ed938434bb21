"""Find the nodes of a model at which the error of its candidate grows most."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import is_float
from modeltests.accuracy.comparing.fills import MASK
from modeltests.accuracy.nodes.tensors import dequantised, dropped_activations
from modeltests.accuracy.nodes.walk import Walk
from modeltests.backends.session import SessionRequest
from modeltests.model_pair.batch_worker import feeds
from modeltests.model_pair.metrics.group import MOST_ERROR
from modeltests.model_pair.records import ErrorGrowth
from modeltests.model_pair.samples import batches
from modeltests.model_pair.tasks import FindErrorGrowth
from modeltests.suites.data.data_sets import read_signature
from modeltests.worker.graphs import Graph, Values
from modeltests.worker.tasks import Progress

_MOST_NODES, _MOST_FUSED = 10, 3
_LEAST_GROWTH = 1e-6  # FP32's own rounding gives less


class _Exposed:
    """A model that gives every tensor, with its inputs for each sample."""

    def __init__(self, request: SessionRequest, inputs: Path, names: dict[str, str], folder: Path) -> None:
        self.graph = Graph(request.model, folder, inline=True)
        self.samples = list(feeds(batches.read(inputs), read_signature(request.model), names))
        walk = Walk(self.graph, replace(request, optimisation="disable"))
        self._part = walk.open(self.graph.exposed(dict.fromkeys(self.graph.inputs), {}), self.samples)

    def tensors(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return inputs | self._part.run(inputs)


def find_error_growth(task: FindErrorGrowth, progress: Progress) -> list[ErrorGrowth]:
    """Run both models with every tensor exposed, and rank the base's nodes by the relative error that each adds."""
    progress("looking for the nodes where the error grows")
    base, new = (
        _Exposed(request, task.inputs, names, task.folder / str(side))
        for side, (request, names) in enumerate(zip(task.sessions, task.input_names, strict=True))
    )
    own_names = task.output_names | {name: own for own, name in task.input_names[1].items()}
    rounded = {source: name for name, source in dequantised(new.graph).items()}  # as later nodes read each
    for activation, stand_in in dropped_activations(base.graph, new.graph).items():
        if stand_in != activation:
            own_names |= {activation: stand_in, stand_in: ""}
    sums: dict[str, Any] = defaultdict(lambda: np.zeros(2))
    for ours, theirs in zip(base.samples, new.samples, strict=True):
        expected, actual = base.tensors(ours), new.tensors(theirs)
        for name, want in expected.items():
            if name in base.graph.varying and isinstance(want, np.ndarray) and is_float(want.dtype):
                got = _counterpart(own_names.get(name, name), actual, rounded, new.graph)
                if isinstance(got, np.ndarray) and is_float(got.dtype) and got.shape == want.shape:
                    sums[name] += _noise_and_signal(want, got)
    errors = {name: min(math.sqrt(noise / signal), MOST_ERROR) for name, (noise, signal) in sums.items() if signal}
    one_target = task.sessions[0].target == task.sessions[1].target
    kept = _unchanged(base.graph, new.graph, expected, actual) - rounded.keys() if one_target else set()
    found = [each for each in _growth(base.graph, errors, kept) if each.after - each.before > _LEAST_GROWTH]
    return sorted(found, key=lambda each: each.before - each.after)[:_MOST_NODES]


def _counterpart(name: str, actual: Values, rounded: dict[str, str], graph: Graph) -> Any:
    """Find the candidate's value for a tensor. ONNX Runtime's quantiser names the integer form after the float one."""
    if (own := rounded.get(name, name)) in actual:
        return actual[own]
    integers, scale, zero = (f"{name}_{part}" for part in ("quantized", "scale", "zero_point"))
    if integers in actual and {scale, zero} <= graph.weights:
        return (actual[integers].astype(np.float32) - graph.weight(zero)) * graph.weight(scale)
    return None


def _unchanged(base: Graph, new: Graph, expected: Values, actual: Values) -> set[str]:
    """Name the outputs of the nodes that both models compute alike. They may magnify an error, but make none."""

    def is_alike(name: str) -> bool:
        ours, theirs = (
            graph.weight(name) if name in graph.weights else values.get(name, ())
            for graph, values in ((base, expected), (new, actual))
        )
        same_type = getattr(ours, "dtype", None) == getattr(theirs, "dtype", None)
        return same_type and (name in base.varying or np.array_equal(ours, theirs))

    twins = ((node, new.nodes[new.maker[node.output[0]]]) for node in base.nodes if node.output[0] in new.maker)
    alike = (node for node, twin in twins if node == twin and all(map(is_alike, base.read_by(node))))
    return {name for node in alike for name in node.output}


def _noise_and_signal(want: Any, got: Any) -> tuple[float, float]:
    """Sum the squares of the error and of the base, less any mask's fill, which would dwarf the rest."""
    want, got = want.astype(np.float64), got.astype(np.float64)
    kept = want > -MASK if (want > -MASK).any() else np.ones(want.shape, bool)
    kept &= np.isfinite(want)
    noise = float(np.square(got[kept] - want[kept]).sum())
    return math.inf if math.isnan(noise) else noise, float(np.square(want[kept]).sum())


def _growth(graph: Graph, errors: dict[str, float], unchanged: set[str]) -> list[ErrorGrowth]:
    """Pair each node's error with the largest before it. Nodes that the candidate has fused are listed together."""
    found = [ErrorGrowth(name, "input", 0.0, errors[name]) for name in graph.inputs if name in errors]
    reaching, unmatched = dict(errors), dict[str, list[int]]()
    for index, node in enumerate(graph.nodes):
        read = [name for name in graph.read_by(node) if name in graph.varying]
        before = max((reaching.get(name, 0.0) for name in read), default=0.0)
        fused = [*dict.fromkeys(other for name in read for other in unmatched.get(name, ())), index][-_MOST_FUSED:]
        if own := [errors[name] for name in node.output if name in errors]:
            if any(graph.nodes[each].output[0] not in unchanged for each in fused):
                operators = " + ".join(graph.nodes[each].op_type for each in fused)
                found.append(ErrorGrowth(" + ".join(map(graph.label, fused)), operators, before, max(own)))
        elif node.op_type not in ("Shape", "Size") and any(name in reaching for name in read):
            reaching |= dict.fromkeys(node.output, before)
            unmatched |= dict.fromkeys(node.output, fused)
    return found
