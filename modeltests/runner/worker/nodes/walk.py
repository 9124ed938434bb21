"""Run a model on the target a stretch of nodes at a time, and have every tensor judged."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp

from modeltests.accuracy.outputs import Values
from modeltests.backends.ort.types import with_types
from modeltests.backends.registry import provider_of
from modeltests.backends.session import SessionRequest
from modeltests.common.text import counted
from modeltests.results.calibration import Arithmetic
from modeltests.results.records import NodeCheck, WrongNode
from modeltests.runner.tasks import CheckNodes
from modeltests.runner.worker.calibration.formats import OF_TYPE
from modeltests.runner.worker.graphs import Graph, reads
from modeltests.runner.worker.nodes.judge import Finding, judge_nodes
from modeltests.runner.worker.parts import open_part
from modeltests.runner.worker.progress import Progress
from modeltests.suites.data.data_sets import open_data_sets, read_signature

STRETCH_BYTES = 256 << 20  # about how much the tensors of one stretch may take
_FIRST_NODES, _MOST_NODES = 16, 512  # in a stretch, which grows until it knows how large the tensors are
_MOST_NAMED = 5


def check_nodes(task: CheckNodes, progress: Progress) -> NodeCheck:
    """Check every node on each data set, until one shows a wrong node or the next would not end in time."""
    model, started = task.session.model, time.monotonic()
    progress(f"loading {model} to check each node")
    data_sets = open_data_sets(
        task.check.reference.data_sets, read_signature(model), cast_floats=task.check.cast_floats
    )
    walk = Walk(task.session, task.arithmetic)
    graph, judged, most_used, gaps = walk.graph, dict[int, bool](), dict[str, float](), []
    wrong: dict[int, WrongNode] = {}
    for done, data in enumerate(data_sets):
        if done and (time.monotonic() - started) * (done + 1) / done > task.budget_s:
            gaps.append(f"there was time for only {done} of its {len(data_sets)} data sets. Raise --timeout")
            break
        progress(f"checking each node of {model} on {data.name}")
        for finding in walk.findings(data.inputs()):
            index = graph.maker[finding.tensor]
            operator, judged[index] = graph.nodes[index].op_type, judged.get(index, True) and finding.judged
            if finding.message:
                wrong.setdefault(index, walk.wrong_node(data.name, finding))
            elif finding.used:
                most_used[operator] = max(most_used.get(operator, 0.0), round(finding.used, 3))
        if wrong:
            break
    if left := [graph.label(index) for index in judged if not judged[index]]:
        why = "which is random or has a shape that rounding changes"
        gaps.insert(0, f"{counted(len(left), 'node')} could not be judged, such as '{left[0]}', {why}")
    return NodeCheck(sum(judged.values()), list(islice(wrong.values(), _MOST_NAMED)), most_used, "; ".join(gaps))


class Walk:
    """A model, ready to be run in stretches. Only one stretch's tensors, and those that later ones read, are kept."""

    def __init__(self, session: SessionRequest, arithmetic: Arithmetic) -> None:
        self._session = session
        # A converted model's own types say where it is in FP16.
        self._arithmetic = replace(arithmetic, lowered_to="") if arithmetic.converted else arithmetic
        self.graph = Graph(session.model, Path(mkdtemp(prefix="nodes-", dir=session.scratch), "graph"), inline=True)
        self.graph.declare(ports := with_types(self.graph.whole(), self.graph.folder).graph.value_info)
        floats = {port.name for port in ports if port.type.tensor_type.elem_type in OF_TYPE}
        casts = (node for node in self.graph.nodes if node.op_type == "Cast" and node.input[0] in floats)
        # Rounding decides an index that is computed from floats, so its readers are judged on the target's.
        self.graph.vary(node.output[0] for node in casts if node.output[0] not in floats)
        self._last_reader = {name: index for index, node in enumerate(self.graph.nodes) for name in reads(node)}

    def findings(self, inputs: Values) -> Iterator[Finding]:
        """Yield the verdict on each tensor that depends on the inputs and is used, in the graph's order."""
        graph, live = self.graph, dict(inputs)
        used = [name for name in graph.maker if name in self._last_reader or name in graph.outputs]
        waiting, size = [name for name in used if name in graph.varying], _FIRST_NODES
        while waiting:
            start, end = graph.maker[waiting[0]], graph.maker[waiting[:size][-1]] + 1
            names = [name for name in waiting if graph.maker[name] < end]
            indices, _ = graph.needed(start, names, live)
            made = self._on_target(indices, live, names)
            yield from judge_nodes(graph, indices, live, made, self._arithmetic)
            largest = max(1, *(getattr(value, "nbytes", 0) for value in made.values()))
            waiting, size = waiting[len(names) :], max(1, min(2 * size, _MOST_NODES, STRETCH_BYTES // largest))
            live = {name: value for name, value in (live | made).items() if self._last_reader.get(name, -1) >= end}
            live |= inputs

    def wrong_node(self, data_set: str, finding: Finding) -> WrongNode:
        """Name the node that made a wrong tensor."""
        index = self.graph.maker[finding.tensor]
        return WrongNode(data_set, self.graph.label(index), self.graph.nodes[index].op_type, finding.message)

    def _on_target(self, indices: list[int], live: Values, names: list[str]) -> dict[str, object]:
        shaped = provider_of(self._session.target).shape_options  # other providers get the shapes that the model has
        model = self.graph.stretch(indices, live if shaped else dict.fromkeys(live), dict.fromkeys(names))
        (path := self.graph.folder / "stretch.onnx").write_bytes(model.SerializeToString())
        fed = {port.name: live[port.name] for port in model.graph.input}
        return dict(zip(names, open_part(self._session, path, [fed]).run(fed), strict=True))
