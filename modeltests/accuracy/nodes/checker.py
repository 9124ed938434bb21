"""Check each node on the inputs that the target itself gave it, so that errors do not add up."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import onnx

from modeltests.accuracy.calibration.formats import OF_TYPE
from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.nodes.judge import Finding, is_plainly_right, judge_nodes
from modeltests.accuracy.nodes.opinions import Opinions
from modeltests.accuracy.nodes.tensors import alike, relative_error
from modeltests.accuracy.nodes.walk import Walk
from modeltests.backends.ort.types import with_types
from modeltests.backends.session import SessionRequest
from modeltests.results.calibration import Arithmetic
from modeltests.results.records import WrongNode
from modeltests.worker.graphs import Graph, is_random

_CHANGED = 0.01  # the relative error from which exposing tensors has changed one


class NodeChecker:
    """A model on a target, ready to have its nodes judged."""

    def __init__(self, session: SessionRequest, arithmetic: Arithmetic, opinion_s: float = 0.0) -> None:
        """Open the model. Its nodes are computed independently too, for up to `opinion_s` seconds."""
        # A converted model's own types say where it is in FP16.
        self._arithmetic = replace(arithmetic, lowered_to="") if arithmetic.converted else arithmetic
        self.graph = Graph(session.model, Path(mkdtemp(prefix="nodes-", dir=session.scratch), "graph"), inline=True)
        self.graph.declare(ports := with_types(self.graph.whole(), self.graph.folder).graph.value_info)
        floats = {port.name for port in ports if port.type.tensor_type.elem_type in OF_TYPE}
        casts = (node for node in self.graph.nodes if node.op_type == "Cast" and node.input[0] in floats)
        # Rounding decides an index that is computed from floats, so its readers are judged on the target's.
        self.graph.vary(node.output[0] for node in casts if node.output[0] not in floats)
        self._walk = Walk(self.graph, session)
        self._opinions = Opinions(self.graph, opinion_s, follows_bodies=not arithmetic.reduced) if opinion_s else None
        self.has_fp16 = any(port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16 for port in ports)
        self.outputs: dict[str, Any] = {}  # of the graph, as the last walk's stretches gave them
        self.is_repeatable = not any(map(is_random, self.graph.nodes))

    def findings(self, inputs: Values) -> Iterator[Finding]:
        """Yield the verdict on each tensor that depends on the inputs and is used, in the graph's order."""
        for _, known, made in self._walk.stretches(inputs):
            self.outputs |= {name: made[name] for name in self.graph.outputs if name in made}
            values = {**known, **made}
            doubtful, opinions = self._doubtful(made, values)
            findings = {name: Finding(name, second_opinion=True) for name in made}
            if doubtful:
                given = {name: value for name, value in values.items() if name not in doubtful}
                indices, _ = self.graph.needed(len(self.graph.nodes), list(doubtful), given)
                judged = judge_nodes(self.graph, indices, given, doubtful, self._arithmetic, opinions)
                findings |= {finding.tensor: finding for finding in judged}
            yield from findings.values()

    def _doubtful(self, made: Values, values: Values) -> tuple[Values, Values]:
        """Return the tensors of the nodes that are not plainly right, and the independent values of those."""
        doubtful, opinions = dict[str, Any](), dict[str, Any]()
        for index in dict.fromkeys(self.graph.maker[name] for name in made):
            own = {name: made[name] for name in self.graph.nodes[index].output if name in made}
            opinion = self._opinions.of(index, values) if self._opinions else {}
            if not all(is_plainly_right(opinion.get(name), value) for name, value in own.items()):
                doubtful |= own
                opinions |= opinion
        return doubtful, opinions

    def hidden_fault(self, inputs: Values, output: str) -> Finding:
        """Find a tensor on the way to an output that is the first to change when those before it are exposed."""
        graph = self.graph
        before, _ = graph.needed(0, [output], ())
        names = [name for index in before for name in graph.nodes[index].output if name in graph.varying]
        names = [*(name for name in names if name in self._walk.last_reader and name != output), output]
        exposed = self._walk.only(before, inputs, names)

        def changes(name: str) -> bool:
            alone = self._walk.only(graph.needed(0, [name], ())[0], inputs, [name])[name]
            return alike(exposed[name], alone) and relative_error(exposed[name], alone) > _CHANGED

        first = names[bisect_left(names[:-1], True, key=changes)]
        return Finding(
            first, message="it is right only when the tensors before it are outputs too, so suspect a rewrite"
        )

    def wrong_node(self, data_set: str, finding: Finding) -> WrongNode:
        """Name the node that made a wrong tensor."""
        index = self.graph.maker[finding.tensor]
        return WrongNode(data_set, self.graph.label(index), self.graph.nodes[index].op_type, finding.message)
