"""Run a model on the target a stretch of nodes at a time, and have every tensor judged."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from modeltests.accuracy.calibration.formats import OF_TYPE
from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.nodes.judge import Finding, judge_nodes
from modeltests.accuracy.nodes.tensors import alike, relative_error
from modeltests.accuracy.reference.evaluator import SecondOpinion
from modeltests.backends.ort.types import with_types
from modeltests.backends.registry import provider_of
from modeltests.backends.session import SessionRequest
from modeltests.common.nodes import reads
from modeltests.results.calibration import Arithmetic
from modeltests.results.records import WrongNode
from modeltests.worker.graphs import Graph, is_random
from modeltests.worker.parts import open_part

STRETCH_BYTES = 256 << 20  # about how much the tensors of one stretch may take
_FIRST_NODES, _MOST_NODES = 16, 512  # in a stretch, which grows until it knows how large the tensors are
_CHANGED = 0.01  # the relative error from which exposing tensors has changed one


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
        self._opinion = SecondOpinion(self.graph)
        self.outputs: dict[str, Any] = {}  # of the graph, as the last walk's stretches gave them
        self.is_repeatable = not any(map(is_random, self.graph.nodes))

    def findings(self, inputs: Values, opinion_s: float = 0.0) -> Iterator[Finding]:
        """Yield the verdict on each tensor that depends on the inputs and is used, in the graph's order.

        `onnx.reference` gives a second opinion for up to `opinion_s` seconds.
        """
        graph, live = self.graph, dict(inputs)
        self._opinion.allow(opinion_s)
        used = [name for name in graph.maker if name in self._last_reader or name in graph.outputs]
        waiting, size = [name for name in used if name in graph.varying], _FIRST_NODES
        while waiting:
            start, end = graph.maker[waiting[0]], graph.maker[waiting[:size][-1]] + 1
            names = [name for name in waiting if graph.maker[name] < end]
            indices, _ = graph.needed(start, names, live)
            made = self._on_target(indices, live, names)
            self.outputs |= {name: made[name] for name in graph.outputs if name in made}
            known = live | made
            makers = dict.fromkeys(graph.maker[name] for name in names)
            opinions = {name: value for index in makers for name, value in self._opinion.of(index, known).items()}
            yield from judge_nodes(graph, indices, live, made, self._arithmetic, opinions)
            largest = max(1, *(getattr(value, "nbytes", 0) for value in made.values()))
            waiting, size = waiting[len(names) :], max(1, min(2 * size, _MOST_NODES, STRETCH_BYTES // largest))
            live = {name: value for name, value in known.items() if self._last_reader.get(name, -1) >= end}
            live |= inputs

    def hidden_fault(self, inputs: Values, output: str) -> Finding:
        """Find a tensor on the way to an output that is the first to change when those before it are exposed."""
        graph = self.graph
        before, _ = graph.needed(0, [output], ())
        names = [name for index in before for name in graph.nodes[index].output if name in graph.varying]
        names = [*(name for name in names if name in self._last_reader and name != output), output]
        exposed = self._on_target(before, inputs, names)

        def changes(name: str) -> bool:
            alone = self._on_target(graph.needed(0, [name], ())[0], inputs, [name])[name]
            return alike(exposed[name], alone) and relative_error(exposed[name], alone) > _CHANGED

        first = names[bisect_left(names[:-1], True, key=changes)]
        return Finding(
            first, message="it is right only when the tensors before it are outputs too, so suspect a rewrite"
        )

    def wrong_node(self, data_set: str, finding: Finding) -> WrongNode:
        """Name the node that made a wrong tensor."""
        index = self.graph.maker[finding.tensor]
        return WrongNode(data_set, self.graph.label(index), self.graph.nodes[index].op_type, finding.message)

    def _on_target(self, indices: list[int], live: Values, names: list[str]) -> dict[str, Any]:
        shaped = provider_of(self._session.target).shape_options  # other providers get the shapes that the model has
        model = self.graph.stretch(indices, live if shaped else dict.fromkeys(live), dict.fromkeys(names))
        (path := self.graph.folder / "stretch.onnx").write_bytes(model.SerializeToString())
        fed = {port.name: live[port.name] for port in model.graph.input}
        return dict(zip(names, open_part(self._session, path, [fed]).run(fed), strict=True))
