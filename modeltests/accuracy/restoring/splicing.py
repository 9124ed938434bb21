"""Join the nodes of a base and its candidate into one model.

Both graphs are held together, with BASE before the names of the base's tensors. At each cut point one side is told to
read the other's value, and the model is whatever the outputs then need.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import onnx
from onnx import helper

from modeltests.accuracy.restoring.matching import FLOATS, LOW, Match, maker
from modeltests.accuracy.restoring.units import Unit, can_give_floats
from modeltests.common.nodes import in_order, reads, with_inner

BASE = "base::"
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_MOVERS = ("Cast", "Dropout", "Flatten", "Identity", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")


class Parts:
    """The nodes and weights of both graphs. Their files of weights are named from the folder above the graphs'."""

    def __init__(self, match: Match) -> None:
        self.match = match
        base, self.shell = match.base.whole(), match.new.whole()
        for model, graph in ((base, match.base), (self.shell, match.new)):
            for entry in (entry for tensor in weights_of(model) for entry in tensor.external_data):
                if entry.key == "location":
                    entry.value = f"{graph.folder.name}/{entry.value}"
        known = {*match.base.maker, *match.base.weights, *match.base.inputs}
        known.update(each.values.name for each in base.graph.sparse_initializer)
        self.restorable = [_renamed(n, lambda name: BASE + name if name in known else name) for n in base.graph.node]
        nodes = (*self.restorable, *map(_copy, self.shell.graph.node))
        self.makers = {name: node for node in nodes for name in node.output if name}
        self.weights: dict[str, Any] = {}
        for prefix, model in ((BASE, base), ("", self.shell)):
            self.weights |= {prefix + each.name: _copy(each) for each in model.graph.initializer}
            self.weights |= {prefix + each.values.name: _copy(each) for each in model.graph.sparse_initializer}
        inputs = [_copy(port) for port in self.shell.graph.input if port.name in match.new.inputs]
        for field in ("node", "initializer", "sparse_initializer", "input"):
            self.shell.graph.ClearField(field)
        self.shell.graph.input.extend(inputs)
        self.shell.ir_version = max(4, base.ir_version, self.shell.ir_version)
        del self.shell.opset_import[:]
        opsets = match.base.opsets | match.new.opsets
        self.shell.opset_import.extend(helper.make_opsetid(*each) for each in opsets.items())


class Splice:
    """One model, in which the `restored` units are the base's. The `low` ones are all that could be."""

    def __init__(self, parts: Parts, restored: Collection[Unit], low: Collection[Unit]) -> None:
        self._parts, self._match = parts, parts.match
        self._makers, self._weights = dict(parts.makers), dict(parts.weights)
        self._same: dict[str, str] = {}  # tensors whose readers read another
        made = {name for unit in restored for name in unit.outputs}
        read = {name for unit in restored for name in unit.inputs}
        kept = {name for unit in low for name in unit.outputs}
        for name in self._match.roots:
            if name in made:
                self._hand_to_candidate(name)
            elif name in read and can_give_floats(self._match, name):
                self._give_floats(name)
                self._hand_to_candidate(name)
            else:
                self._hand_to_base(name, is_low=name in kept)
        exact = made | {unit.inputs[0] for unit in restored if not unit.outputs}
        self._outputs = {name: name for name in self._match.new.outputs}
        for form, name in self._match.cut_of().items():
            if form in self._outputs and name in exact and self._match.types[form] == self._match.base_types[name]:
                self._outputs[form] = BASE + name

    def model(self) -> onnx.ModelProto:
        """Make the model, with only the nodes and weights that its outputs need."""
        self._skip_idle_casts()
        self._guard_weights()
        self._quantise_apart()
        nodes, tensors = self._needed()
        model: onnx.ModelProto = _copy(self._parts.shell)
        names = {port.name: port.name for port in model.graph.input}
        copies = []
        for output, tensor in self._outputs.items():
            if names.setdefault(self._resolve(tensor), output) != output:
                copies.append(helper.make_node("Identity", [names[self._resolve(tensor)]], [output]))
        taken = {*names.values(), *self._outputs}
        for tensor in sorted(tensors, key=lambda name: not name.startswith(BASE)):
            if tensor not in names:
                names[tensor] = _unused(tensor.removeprefix(BASE), taken)
        labels: set[str] = set()
        for index, node in enumerate(nodes):
            nodes[index] = made = _renamed(node, lambda name: names.get(self._resolve(name), name))
            made.output[:] = [
                name and (names[name] if name in tensors and self._makers[name] is node else _unused(name, taken))
                for name in node.output
            ]
            if node.name:
                made.name = _unused(node.name, labels)
        model.graph.node.extend(in_order([*nodes, *copies], self._match.new.path))
        for tensor in filter(self._weights.__contains__, tensors):
            weight = self._weights[tensor]
            if isinstance(weight, onnx.TensorProto):
                model.graph.initializer.append(weight)
                model.graph.initializer[-1].name = names[tensor]
            else:
                model.graph.sparse_initializer.append(weight)
                model.graph.sparse_initializer[-1].values.name = names[tensor]
        domains = {each.domain for each in model.opset_import}
        if "com.microsoft" not in domains and any(node.domain == "com.microsoft" for node in nodes):
            model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model

    def _hand_to_candidate(self, name: str) -> None:
        """Make the candidate's forms of a cut point from the base's value."""
        match, root = self._match, self._match.roots[name]
        for form in match.forms[root]:
            if all(match.types[each] == match.base_types[name] for each in (form, *match.chain(form))):
                self._same[form] = BASE + name
        if match.types[root] in LOW - FLOATS:
            self._add("QuantizeLinear", [BASE + name, *match.scale(root)], root)
        else:
            self._add("Cast", [BASE + name], root, to=match.types[root])

    def _hand_to_base(self, name: str, *, is_low: bool) -> None:
        """Make the base's value of a cut point from the candidate's."""
        match, form = self._match, self._match.roots[name]
        kind = match.base_types[name]
        is_integer = kind in FLOATS and match.types[form] in LOW - FLOATS
        if is_low or is_integer:  # a node is fused with its QuantizeLinear only if nothing else reads it
            later = match.forms[form][1:]
            form = next((each for each in later if maker(match.new, each).op_type == "DequantizeLinear"), form)
        if match.types[form] == kind:
            self._same[BASE + name] = form
        elif is_integer and form == match.roots[name]:
            self._add("DequantizeLinear", [form, *match.scale(form)], BASE + name)
        else:
            self._add("Cast", [form], BASE + name, to=kind)

    def _give_floats(self, name: str) -> None:
        """Make the base's value of a cut point with the candidate's integer product, without rounding it."""
        node = _copy(maker(self._match.new, self._match.roots[name]))
        node.output[0] = BASE + name
        if node.op_type == "QLinearMatMul":
            node.op_type, node.domain = "MatMulIntegerToFloat", "com.microsoft"
            node.input[:] = [node.input[position] for position in (0, 3, 1, 4, 2, 5)]
        elif node.op_type == "QGemm":
            del node.input[7:]
        else:  # ONNX Runtime would join it and an Add into a Gemm of floats. A Sum of one input keeps them apart.
            node.output[0] = f"{name}_product"
            self._add("Sum", node.output, BASE + name)
        self._makers[node.output[0]] = node

    def _skip_idle_casts(self) -> None:
        """Leave out each Cast from FP16 to FP16. ONNX Runtime's optimiser can break the graph as it removes one."""
        for name, node in self._makers.items():
            kinds = {self._match.types.get(each) for each in (*node.input, name)}
            if node.op_type == "Cast" and kinds == {onnx.TensorProto.FLOAT16}:
                self._same.setdefault(name, node.input[0])

    def _guard_weights(self) -> None:
        """Put a Sum of one input before each restored product that follows a DequantizeLinear.

        ONNX Runtime would otherwise quantise that product's weights again as it opens the model.
        """
        for node in self._parts.restorable:
            if node.op_type in _PRODUCTS and self._makers[node.output[0]] is node:
                before = self._makers.get(self._resolve(node.input[0]))
                while before and before.op_type in _MOVERS:
                    before = self._makers.get(self._resolve(before.input[0]))
                if before and before.op_type == "DequantizeLinear" and before not in self._parts.restorable:
                    guarded = self._makers[node.output[0]] = _copy(node)
                    guarded.input[0] = f"{node.output[0]}_input"
                    self._add("Sum", node.input[:1], guarded.input[0])

    def _quantise_apart(self) -> None:
        """Give each product that stays its own signed quantisation of a restored tensor that several nodes read.

        On x86, ONNX Runtime has no kernel for products that share one. It merges those with the same zero point tensor.
        """
        match = self._match
        for name, node in list(self._makers.items()):
            if node.op_type not in _PRODUCTS:
                continue
            back = maker(match.new, node.input[0])
            if back.op_type != "DequantizeLinear" or len(match.readers[node.input[0]]) < 2:
                continue
            there = maker(match.new, back.input[0])
            is_signed = there.op_type == "QuantizeLinear" and match.types[back.input[0]] == onnx.TensorProto.INT8
            if not is_signed or there.input[0] not in self._same or there.input[-1] not in self._weights:
                continue
            zero, rounded, own = (f"{name}_{word}" for word in ("zero", "rounded", "dequantised"))
            self._weights[zero] = self._weights[there.input[-1]]
            for original, source, output in ((there, there.input[0], rounded), (back, rounded, own)):
                self._add(original.op_type, [source, there.input[1], zero], output)
                self._makers[output].attribute.extend(original.attribute)
            self._makers[name] = _copy(node)
            self._makers[name].input[0] = own

    def _add(self, operator: str, inputs: Sequence[str], output: str, **attributes: Any) -> None:
        label = f"{output.removeprefix(BASE)}_{operator}"
        self._makers[output] = helper.make_node(operator, inputs, [output], label, **attributes)

    def _resolve(self, name: str) -> str:
        return self._resolve(self._same[name]) if name in self._same else name

    def _needed(self) -> tuple[list[onnx.NodeProto], dict[str, None]]:
        nodes: dict[int, onnx.NodeProto] = {}
        tensors: dict[str, None] = {}
        waiting = list(self._outputs.values())
        while waiting:
            name = self._resolve(waiting.pop())
            if name not in tensors and (name in self._makers or name in self._weights):
                tensors[name] = None
                if node := self._makers.get(name):
                    nodes[id(node)] = node
                    waiting += reads(node)
        return list(nodes.values()), tensors


def weights_of(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Yield the weights of a model's graph and of its subgraphs."""
    yield from model.graph.initializer
    for node in with_inner(model.graph.node):
        for attribute in node.attribute:
            yield from attribute.g.initializer


def _renamed(node: onnx.NodeProto, rename: Callable[[str], str]) -> onnx.NodeProto:
    renamed: onnx.NodeProto = _copy(node)
    for each in with_inner([renamed]):
        each.input[:] = map(rename, list(each.input))
        for port in (port for attribute in each.attribute for port in attribute.g.output):
            port.name = rename(port.name)
    renamed.output[:] = map(rename, node.output)
    return renamed


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _copy(message: Any) -> Any:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy
