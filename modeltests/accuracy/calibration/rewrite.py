"""Rewrite a model so that it rounds where a target would. Tensors of 16-bit types are held in FP32 throughout."""

import math
from collections import ChainMap
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

import onnx
from onnx import TensorProto, helper

from modeltests.accuracy.calibration import formats
from modeltests.accuracy.calibration.formats import EXACT, FP16, FP16_MAX, FP32, INT8, Format
from modeltests.accuracy.calibration.int8_inputs import int8_inputs
from modeltests.accuracy.calibration.recurrence import can_step, in_steps
from modeltests.accuracy.calibration.rounders import PLAIN, SLOTS, Rounders
from modeltests.common.nodes import SHAPES
from modeltests.results.calibration import Arithmetic
from modeltests.worker.graphs import OWN

_FEW = 8  # a constant of no more elements is a factor or a size, whose one error is known and need not be drawn


@dataclass(frozen=True)
class _Tensor:
    """What the rewrite knows about one tensor of the original."""

    name: str  # in the new model
    slot: int
    held_in: Format | None = None  # None if it is no float that can be rounded
    constant: bool = False


@dataclass
class _Scope:
    """A graph that is being rewritten."""

    tensors: ChainMap[str, _Tensor]
    nested: bool
    types: dict[str, int]
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    rounded: dict[tuple[str, Format], str] = field(default_factory=dict)


class Rewrite:
    """Changes a model in place. Its `value_info` must hold the types of its tensors."""

    def __init__(
        self, model: onnx.ModelProto, arithmetic: Arithmetic, *, overflow: bool = False, as_hardware: bool = False
    ) -> None:
        """With `overflow`, a value that FP16 cannot hold becomes infinite.

        `as_hardware` leaves out all that only other draws than the first need, and all rounding but that to 16 bits.
        """
        self._as_hardware = as_hardware
        self._arithmetic, self._overflow, self._slots = arithmetic, overflow, count()
        if not (opsets := [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]):
            model.opset_import.append(helper.make_opsetid("", 11))
        self.rounders = Rounders(max(opsets, default=11))
        self._shapes = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
        ports = (*model.graph.input, *model.graph.value_info) if arithmetic.lowered_sums else ()
        self._inferred = {port.name: tuple(dim.dim_value for dim in port.type.tensor_type.shape.dim) for port in ports}
        self._inferred |= self._shapes
        self._kept = {name + end for name in arithmetic.kept for end in ("", OWN)}
        self._unclamped = {name for node in model.graph.node if self._kept & {*node.output} for name in node.input}
        self._int8 = int8_inputs(model.graph, optimised=not arithmetic.tf32)  # CUDA's kernel keeps its input as it is
        self.coarsest = FP32  # of the formats that the model meets
        self.coarsest_for: dict[str, Format] = {}  # by each node's outputs, of those that its own inputs meet
        self.output_formats = self._graph(model.graph, None)
        model.graph.input.extend(self.rounders.inputs())
        model.graph.initializer.extend(self.rounders.constants.values())
        model.ir_version = max(model.ir_version, 4)

    def _graph(self, graph: onnx.GraphProto, outer: _Scope | None) -> list[Format | None]:
        """Rewrite a graph, and return the format that each of its outputs is held in."""
        ports = (*graph.input, *graph.output, *graph.value_info)
        types = {port.name: port.type.tensor_type.elem_type for port in ports if port.type.tensor_type.elem_type}
        types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
        scope = _Scope(outer.tensors.new_child() if outer else ChainMap(), outer is not None, types)
        for tensor in graph.initializer:
            made = self._define(scope, tensor.name, None if _is_drawn(tensor) else PLAIN, constant=True)
            if self._as_hardware and made.held_in:  # it is stored as it is rounded
                scope.rounded[made.name, made.held_in] = made.name
        for port in graph.input:
            if port.name not in scope.tensors.maps[0]:
                self._define(scope, port.name, at_least=FP32 if outer else EXACT)
        for node in graph.node:
            self._node(scope, node)
        held = []
        for port in graph.output:
            tensor = self._tensor(scope, port.name)
            held.append(tensor.held_in)
            name = self._read(scope, tensor, EXACT)
            if name != port.name:
                port.name = self.rounders.add(scope.nodes, "Identity", name)
        for port in (*graph.output, *(graph.input if outer else ())):
            _widen(port.type)
        del graph.node[:], graph.value_info[:]
        graph.node.extend(scope.nodes)
        return held

    def _node(self, scope: _Scope, original: onnx.NodeProto) -> None:
        node = onnx.NodeProto()
        node.CopyFrom(original)
        inputs = {position: self._tensor(scope, name) for position, name in enumerate(node.input) if name}
        storage = formats.storage(node, self._arithmetic, scope.nested or not self._kept.isdisjoint(node.output))
        between_floats = node.op_type == "Cast" and scope.types.get(node.output[0]) in formats.OF_TYPE
        moves = between_floats or node.op_type in formats.MOVES
        if node.op_type == "CastLike":
            moves = scope.types.get(node.output[0]) in formats.OF_TYPE
        products = formats.product(node, self._shapes.get("".join(node.input[1:2]), ()), self._arithmetic)
        before, self.coarsest = self.coarsest, FP32
        for position, tensor in inputs.items():
            own = None if moves else formats.reading(node, position, products, tensor.constant)
            node.input[position] = self._read(scope, tensor, min(own, storage)) if own else tensor.name
        if not self._as_hardware and (blocks := self._int8.get((node.op_type, node.output[0]))):
            node.input[0] = self.rounders.round_to_int8(scope.nodes, node.input[0], blocks, inputs[0].slot)
            self.coarsest = min(self.coarsest, INT8)
        subgraphs = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        for subgraph in subgraphs:
            self._graph(subgraph, scope)
        for attribute in node.attribute:
            if between_floats and attribute.name == "to":
                attribute.i = TensorProto.FLOAT
            if node.op_type == "MatMulNBits" and attribute.name == "accuracy_level" and not self._as_hardware:
                attribute.i = 0  # or the CPU would round in the exact run too
        scope.nodes += self._in_place_of(scope, node, storage)
        self.coarsest_for |= dict.fromkeys(node.output, self.coarsest)
        self.coarsest = min(before, self.coarsest)
        if self._arithmetic.lowered_sums:
            own = formats.OF_TYPE.get(scope.types.get(node.output[0], 0), EXACT)
            storage = formats.sums(original, self._inferred, min(storage, own))
        self._define_outputs(scope, node, list(inputs.values()), storage, moves=moves, known=not subgraphs)

    def _in_place_of(self, scope: _Scope, node: onnx.NodeProto, storage: Format) -> list[onnx.NodeProto]:
        """Give the node itself, or its steps if it is a recurrent one whose state is held in 16 bits."""
        if can_step(node, self.rounders.opset):
            own = formats.OF_TYPE.get(scope.types.get(max(node.output), 0), EXACT)
            if (state := min(storage, own)) < FP32:
                return in_steps(self.rounders, node, state)
        return [node]

    def _define_outputs(
        self, scope: _Scope, node: onnx.NodeProto, inputs: list[_Tensor], storage: Format, *, moves: bool, known: bool
    ) -> None:
        """Note what a node's outputs are. `known` says that they follow from its listed inputs alone."""
        literal = node.op_type in ("Constant", "ConstantOfShape")
        drawn = [tensor for tensor in inputs if tensor.slot != PLAIN]
        large = literal and any(_is_drawn(attribute.t) for attribute in node.attribute)
        plain = node.op_type in SHAPES or (known and not drawn and not large)
        slot, held = PLAIN if plain else None, EXACT if literal else min(storage, FP32)
        if moves:
            held = min([storage, *(tensor.held_in for tensor in inputs if tensor.held_in)])
            slot = next((tensor.slot for tensor in drawn if tensor.held_in and not plain), slot)
        constant = known and all(tensor.constant for tensor in inputs)
        for name in filter(None, node.output):
            tensor = self._define(scope, name, slot, at_least=held, constant=constant or literal)
            if self._as_hardware:
                continue
            if node.op_type in formats.SATURATING and tensor.held_in:
                scope.tensors[name] = replace(tensor, name=self.rounders.offset(scope.nodes, tensor.name))
            if node.op_type == "LogSoftmax" and tensor.held_in:  # CUDA's keeps the last bit of even an exact input
                scope.tensors[name] = replace(
                    tensor, name=self.rounders.offset(scope.nodes, tensor.name, node.input[0])
                )
            if node.op_type == "SoftmaxCrossEntropyLoss" and name == node.output[0]:
                scope.tensors[name] = replace(tensor, name=self._with_error_of_terms(scope, node, tensor.name))

    def _with_error_of_terms(self, scope: _Scope, node: onnx.NodeProto, loss: str) -> str:
        """Move a loss by the last bit of 1 for each of its terms, since a tiny one is the log of a sum near 1.

        The loss of equal scores counts the terms, with their weights.
        """
        add = partial(self.rounders.add, scope.nodes)
        kind = TensorProto.DOUBLE if scope.types.get(node.output[0]) == TensorProto.DOUBLE else TensorProto.FLOAT
        equal = add("Cast", add("ConstantOfShape", add("Shape", node.input[0])), to=kind)
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        terms = add(node.op_type, equal, *node.input[1:], **attributes)
        return add("Add", loss, add("Mul", terms, self.rounders.last_bit(scope.nodes, kind)))

    def _define(
        self, scope: _Scope, name: str, slot: int | None = None, *, at_least: Format = EXACT, constant: bool = False
    ) -> _Tensor:
        own, wide = formats.OF_TYPE.get(scope.types.get(name, 0)), name
        if own and own != EXACT:
            wide = self.rounders.add(scope.nodes, "Cast", name, to=TensorProto.FLOAT)
        if own and constant and self._overflow and self._arithmetic.lowered_to and name not in self._unclamped:
            wide = self.rounders.clip(scope.nodes, wide, -FP16_MAX, FP16_MAX)  # as a conversion does
        slot = next(self._slots) % SLOTS if slot is None else slot
        slot = PLAIN if self._as_hardware else slot
        scope.tensors[name] = _Tensor(wide, slot, own and min(own, at_least), constant)
        return scope.tensors[name]

    def _tensor(self, scope: _Scope, name: str) -> _Tensor:
        return scope.tensors.get(name) or _Tensor(name, 0)  # a sparse initializer

    def _read(self, scope: _Scope, tensor: _Tensor, reader: Format) -> str:
        """Return the name of the tensor as a reader that computes in this format sees it."""
        to = min(reader, tensor.held_in) if tensor.held_in else EXACT
        if to == EXACT or (tensor.slot == PLAIN and to.name == FP32.name):
            return tensor.name
        self.coarsest = min(self.coarsest, to)
        if (tensor.name, to) not in scope.rounded:
            limited = self._overflow and to.name == FP16.name
            name = self.rounders.overflow(scope.nodes, tensor.name) if limited else tensor.name
            scope.rounded[tensor.name, to] = self.rounders.round(scope.nodes, name, to, tensor.slot)
        return scope.rounded[tensor.name, to]


def _is_drawn(constant: onnx.TensorProto) -> bool:
    """Say whether each draw gives other errors to a constant and to what follows from it. Indices have only one."""
    return math.prod(constant.dims) > _FEW and constant.data_type != TensorProto.INT64


def _widen(kind: onnx.TypeProto) -> None:
    """Declare FP32 in place of a 16-bit float type."""
    if kind.HasField("sequence_type"):
        _widen(kind.sequence_type.elem_type)
    elif kind.tensor_type.elem_type in formats.OF_TYPE:
        kind.tensor_type.elem_type = TensorProto.FLOAT
