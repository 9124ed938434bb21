"""Find the cut points of a base and its candidate: the values that both compute.

The candidate may hold a value in several forms. Its root is the one that is computed, and conversions make the rest.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import onnx
from onnx import TensorProto

from modeltests.common.errors import CaseError
from modeltests.common.nodes import reads
from modeltests.worker.graphs import Graph

FLOATS = frozenset({TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16})
LOW = frozenset(kind for name, kind in TensorProto.DataType.items() if re.search(r"(INT|FLOAT)(2|4|8|16)", name))
ACTIVATIONS = ("Relu", "Clip")  # which a quantiser drops, since the range of the tensor before does their work


@dataclass(frozen=True)
class Cone:
    """The nodes of one graph that make some tensors from cut points and constants."""

    nodes: list[onnx.NodeProto]
    cuts: set[str]
    weights: set[str]


class Match:
    """Two graphs and their cut points. `roots` maps the base's name of each to its root in the candidate."""

    def __init__(self, base: Graph, new: Graph) -> None:
        self.base, self.new = base, new
        self.base_types, self.types = _types(base), _types(new)
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        self.source: dict[str, str] = {}  # of each conversion's output
        self.forms = {name: [name] for name in new.inputs}  # by root, which comes first
        self.root = {name: name for name in new.inputs}
        for node in new.nodes:
            self._note(node)
        self.roots = self._by_name()
        self._past_dropped_activations()
        self._by_position()
        self.roots = {name: root for name, root in self.roots.items() if self._is_convertible(name, root)}
        while strangers := self._strangers():
            self.roots = {name: root for name, root in self.roots.items() if name not in strangers}

    def cut_of(self) -> dict[str, str]:
        """Map every form of every cut point to the base's name for it."""
        return {form: name for name, root in self.roots.items() for form in self.forms[root]}

    def chain(self, form: str) -> list[str]:
        """List a form and those that it was converted from, without the root."""
        return [form, *self.chain(self.source[form])] if form in self.source else []

    def scale(self, name: str) -> list[str]:
        """Find the scale and the zero point of an integer tensor, from the first node that needs them."""
        for node in self.readers[name]:
            if node.op_type.startswith(("QLinear", "QGemm", "DequantizeLinear")):
                after = list(node.input).index(name) + 1
                return list(node.input[after : after + 2])
        moved = (
            made for node in self.readers[name] for made in node.output if self.types.get(made) == self.types[name]
        )
        return next(filter(None, map(self.scale, moved)), [])

    def _note(self, node: onnx.NodeProto) -> None:
        for name in reads(node):
            self.readers[name].append(node)
        for name in node.output:
            if name in self.new.varying:
                if self._converts(node):
                    self.source[name] = node.input[0]
                self.root[name] = self.root[self.source[name]] if name in self.source else name
                self.forms.setdefault(self.root[name], []).append(name)

    def _converts(self, node: onnx.NodeProto) -> bool:
        if not _keeps_value(node, self.types) or node.input[0] not in self.root:
            return False
        twin = maker(self.base, node.output[0])
        return not (_same_operator(node, twin) and twin.input == node.input)

    def _by_name(self) -> dict[str, str]:
        inputs = _paired(self.base.inputs, self.new.inputs, "inputs")
        outputs = _paired(self.base.outputs, self.new.outputs, "outputs")
        # An exporter numbers its Casts, so one more of them gives the names of the rest to other values.
        named = [
            (name, name)
            for name in self.root
            if name not in self.source or not _keeps_value(maker(self.base, name), self.base_types)
        ]
        suffixed = [(name.removesuffix("_quantized"), name) for name in self.forms]
        roots: dict[str, str] = {}
        taken = set()
        for name, form in (*inputs, *named, *outputs, *suffixed):
            root = self.root.get(form)
            if root and name in self.base.varying and name and name not in roots and root not in taken:
                roots[name] = root
                taken.add(root)
        return roots

    def _past_dropped_activations(self) -> None:
        count = Counter([*self.base.outputs, *(name for node in self.base.nodes for name in reads(node))])
        for node in self.base.nodes:
            if node.op_type in ACTIVATIONS and node.output[0] not in self.roots and count[node.input[0]] == 1:
                root = self.roots.get(node.input[0], "")
                if root in self.new.maker and self.is_quantised(root):
                    self.roots[node.output[0]] = self.roots.pop(node.input[0])

    def is_quantised(self, root: str) -> bool:
        """Say whether any form of a value is quantised."""
        return any(self.types[form] in LOW - FLOATS for form in self.forms[root])

    def _by_position(self) -> None:
        """Match tensors whose names differ, where like nodes make a cut point from them."""
        taken = set(self.roots.values())
        for node in reversed(self.base.nodes):
            twin = maker(self.new, self.roots.get(node.output[0], ""))
            if not _same_operator(node, twin):
                continue
            for name, form in zip(node.input, twin.input, strict=False):
                root = self.root.get(form)
                is_free = root and root not in taken and name not in self.roots
                if root and is_free and name in self.base.varying and self.base_types.get(name) in FLOATS:
                    self.roots[name] = root
                    taken.add(root)

    def _is_convertible(self, name: str, root: str) -> bool:
        ours, theirs = self.base_types[name], self.types[root]
        if name in self.base.inputs or root in self.new.inputs:
            return name in self.base.inputs and root in self.new.inputs
        if ours in FLOATS and theirs in LOW - FLOATS:
            return any(self.types.get(scale) == ours for scale in self.scale(root)[:1])
        return bool(ours and (ours == theirs or {ours, theirs} <= FLOATS))

    def _strangers(self) -> set[str]:
        """Find the names that the two graphs give to values which are made from different cut points."""
        cut_of = self.cut_of()
        return {
            name
            for name, root in self.roots.items()
            if name in self.base.maker
            and cone(self.base, [name], self.roots).cuts.isdisjoint(
                cut_of[form] for form in cone(self.new, [root], cut_of).cuts
            )
        }


def maker(graph: Graph, name: str) -> onnx.NodeProto:
    """Return the node that makes a tensor, or an empty one."""
    return graph.nodes[graph.maker[name]] if name in graph.maker else onnx.NodeProto()


def cone(graph: Graph, tensors: Iterable[str], cuts: Collection[str]) -> Cone:
    """Walk back from these tensors as far as the cut points."""
    waiting = [graph.maker[name] for name in tensors]
    indices, reached, weights = set(waiting), set(), set()
    while waiting:
        for name in reads(graph.nodes[waiting.pop()]):
            if name in cuts:
                reached.add(name)
            elif name in graph.weights:
                weights.add(name)
            elif name in graph.maker and graph.maker[name] not in indices:
                indices.add(graph.maker[name])
                waiting.append(graph.maker[name])
    return Cone([graph.nodes[index] for index in sorted(indices)], reached, weights)


def unmatched(what: str, names: Sequence[str]) -> CaseError:
    """Word the error for two graphs that cannot be matched."""
    listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
    remedy = "Give as the base the very model that the candidate was made from."
    return CaseError(f"The two graphs cannot be matched: {what}: {listed}. {remedy}")


def _types(graph: Graph) -> dict[str, int]:
    return {name: graph.type_of(name) for name in (*graph.inputs, *graph.weights, *graph.maker)}


def _paired(base: list[str], new: list[str], what: str) -> list[tuple[str, str]]:
    """Pair inputs or outputs by name, or by position where the names differ."""
    needed, given = (base, new) if what == "inputs" else (new, base)
    missing = [name for name in needed if name not in given]
    if not missing:
        return [(name, name) for name in needed]
    if len(base) != len(new):
        raise unmatched(f"only one of them has these {what}", missing)
    return list(zip(base, new, strict=True))


def _keeps_value(node: onnx.NodeProto, types: dict[str, int]) -> bool:
    if node.op_type == "Cast":
        return {types.get(node.input[0]), types.get(node.output[0])} <= FLOATS
    return node.op_type in ("QuantizeLinear", "DequantizeLinear") or (node.op_type == "Sum" and len(node.input) == 1)


def _same_operator(one: onnx.NodeProto, other: onnx.NodeProto) -> bool:
    return bool(one.op_type == other.op_type and one.attribute == other.attribute)
