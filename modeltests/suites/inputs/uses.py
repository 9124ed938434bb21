"""Follow each input of a model through the graph, to the nodes that say which values it may hold."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import onnx
from onnx import numpy_helper

from modeltests.common.nodes import SHAPES

# These hand on the values of their first input, or of the listed ones, unchanged.
_KEEPS_VALUES = dict.fromkeys(
    """Cast CastLike DequantizeLinear Expand Flatten Gather GatherElements GatherND Identity Pad Reshape Slice Split
    Squeeze Tile Transpose Unsqueeze""".split(),  # noqa: SIM905
    (0,),
) | {"Concat": range(1 << 16), "Where": (1, 2)}
# These hand on a value that is a valid index, or another that is.
_KEEPS_INDICES = _KEEPS_VALUES | dict.fromkeys(("Abs", "Clip", "Floor", "Mod", "Round"), (0,))
_KEEPS_INDICES |= dict.fromkeys(("Max", "Min"), (0, 1))
_KEEPS_SHAPE = ("Add", "Cast", "DequantizeLinear", "Div", "Identity", "Mul", "QuantizeLinear", "Sub")
# By operator: each position that holds indices, with the position of the table that they index.
_INDEXING = """Gather GatherBlockQuantized GatherElements GatherND NegativeLogLikelihoodLoss Scatter ScatterElements
    ScatterND SoftmaxCrossEntropyLoss"""
_LOOKUPS = {name: {1: 0} for name in _INDEXING.split()} | {
    "EmbedLayerNormalization": {0: 2, 1: 4, 8: 3},
    "OneHot": {0: 1},
}
# By operator: the first position from which its inputs are sizes, counts or axes.
_SIZES_FROM = dict.fromkeys(("ConstantOfShape", "Loop", "Range"), 0) | dict.fromkeys(("GRU", "LSTM", "RNN"), 4)
_SIZES_FROM |= dict.fromkeys(
    """CumSum Expand OneHot Pad ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Reshape Resize ReverseSequence
    Slice Split Squeeze Tile TopK Trilu Unsqueeze Upsample""".split(),  # noqa: SIM905
    1,
)


class Use(NamedTuple):
    """One node that reads a tensor."""

    node: onnx.NodeProto
    position: int
    offset: int = 0  # the constant that was added on the way

    @property
    def operator(self) -> str:
        return str(self.node.op_type)

    @property
    def is_lookup(self) -> bool:
        return self.position in _LOOKUPS.get(self.operator, ())

    @property
    def is_size(self) -> bool:
        """Whether the node takes it as a size, a count or an axis."""
        only_one = self.operator in ("Loop", "GRU", "LSTM", "RNN", "OneHot", "Pad")
        first = _SIZES_FROM.get(self.operator, 1 << 16)
        return self.position == first if only_one else self.position >= first


class Uses:
    """Who reads each tensor of a model, in its subgraphs too. The model needs no values in its large weights."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._readers: dict[str, list[Use]] = defaultdict(list)
        self._makers: dict[str, onnx.NodeProto] = {}
        self._constants: dict[str, onnx.TensorProto] = {}
        self.operators: dict[str, str] = {}  # each with its domain, which is "" for ONNX's own
        self._note(model.graph)

    def _note(self, graph: onnx.GraphProto) -> None:
        self._constants |= {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            self.operators[node.op_type] = "" if node.domain == "ai.onnx" else node.domain
            self._makers |= dict.fromkeys(node.output, node)
            for position, name in enumerate(node.input):
                self._readers[name].append(Use(node, position))
            for attribute in node.attribute:
                if node.op_type == "Constant" and attribute.name == "value":
                    self._constants[node.output[0]] = attribute.t
                elif attribute.HasField("g"):
                    self._note(attribute.g)

    @property
    def has_weights(self) -> bool:
        """Whether any constant holds several numbers that are no indices or sizes."""
        whole = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
        return any(math.prod(each.dims) > 1 and each.data_type not in whole for each in self._constants.values())

    def readers(self, name: str) -> list[Use]:
        """List the nodes that read this very tensor."""
        return self._readers[name]

    def of_values(self, name: str) -> Iterator[Use]:
        """Yield the nodes that get this tensor's values, however they were moved, cast or shifted on the way."""
        return self._followed(name, _KEEPS_VALUES)

    def copies(self, name: str) -> set[str]:
        """Name the tensors that hold this one's values, however they were moved."""
        moves = [use for use in self.of_values(name) if use.position in _KEEPS_VALUES.get(use.operator, ())]
        return {name, *(output for use in moves for output in use.node.output)}

    def lookups(self, name: str) -> list[Use]:
        """List the nodes that take this tensor's values as indices, even if they were clipped or rounded first."""
        return [use for use in self._followed(name, _KEEPS_INDICES) if use.is_lookup]

    def _followed(self, name: str, through: Mapping[str, Container[int]]) -> Iterator[Use]:
        waiting, seen = [(name, 0)], {name}
        while waiting:
            tensor, offset = waiting.pop()
            for use in self._readers[tensor]:
                yield use._replace(offset=offset)
                added = self._added(use)
                if added is not None or use.position in through.get(use.operator, ()):
                    waiting += [(each, offset + (added or 0)) for each in use.node.output if each not in seen]
                    seen.update(use.node.output)

    def _added(self, use: Use) -> int | None:
        """Return the constant that a node adds to a tensor."""
        if use.operator != "Add" and (use.operator, use.position) != ("Sub", 0):
            return None
        number = self.number(use.node.input[1 - use.position])
        return -number if number and use.operator == "Sub" else number

    def of_shape(self, name: str) -> Iterator[Use]:
        """Yield the first nodes that do more to this tensor than scale or cast it."""
        for use in self._readers[name]:
            scales = use.operator in _KEEPS_SHAPE and not use.position
            yield from self.of_shape(use.node.output[0]) if scales else [use]

    def downstream(self, name: str) -> Iterator[Use]:
        """Yield every node whose result depends on this tensor's values."""
        waiting, seen = [name], {name}
        while waiting:
            for use in self._readers[waiting.pop()]:
                yield use
                if use.operator not in SHAPES:
                    waiting += [each for each in use.node.output if each not in seen]
                    seen.update(use.node.output)

    def number(self, name: str) -> int | None:
        """Return the value of a constant that is one integer."""
        tensor = self._constants.get(name)
        if tensor is None or tensor.data_type not in (tensor.INT32, tensor.INT64) or set(tensor.dims) - {1}:
            return None
        return None if tensor.external_data else int(numpy_helper.to_array(tensor).item())

    def constant(self, name: str) -> Any:
        """Return the values of a small constant, or else None."""
        tensor = self._constants.get(name)
        return None if tensor is None else _values(tensor)

    def width(self, name: str) -> int:
        """Count the outputs of the last matrix product on the way to a tensor, or return 0."""
        while (node := self._makers.get(name)) and node.input:
            if node.op_type.startswith("MatMul"):
                return attribute(node, "N", 0) or (self.weight_shape(node.input[1]) or [0])[-1]
            if node.op_type in ("Slice", "Split"):
                break
            name = node.input[0]
        return 0

    def weight_shape(self, name: str) -> list[int] | None:
        """Return the shape of a constant, even one that is cast or dequantised first."""
        while name not in self._constants and (node := self._makers.get(name)) and node.op_type in _KEEPS_SHAPE:
            name = node.input[0]
        return list(self._constants[name].dims) if name in self._constants else None


def table_of(use: Use) -> str:
    """Name the tensor that a lookup indexes."""
    position = _LOOKUPS[use.operator][use.position]
    return str(use.node.input[position]) if position < len(use.node.input) else ""


def _values(tensor: onnx.TensorProto) -> Any:
    """Give a tensor's elements, unless they are in another file or were too many to be read."""
    with suppress(ValueError, TypeError):
        return None if tensor.external_data else numpy_helper.to_array(tensor)
    return None


def listed(node: onnx.NodeProto, *names: str) -> list[Any]:
    """Return the items of all these attributes of a node, with text decoded."""
    items: list[Any] = []
    for each in (each for each in node.attribute if each.name in names):
        if each.HasField("t") and (values := _values(each.t)) is not None:
            items += values.ravel().tolist()
        items += [*each.ints, *each.floats, *(text.decode(errors="replace") for text in each.strings)]
    return items


def attribute(node: onnx.NodeProto, name: str, default: int) -> int:
    """Return an integer attribute of a node."""
    return next((int(each.i) for each in node.attribute if each.name == name), default)
