"""Choose the shapes of a model's inputs, so that they fit its graph and agree with each other."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from modeltests.suites.data.data_sets import Signature
from modeltests.suites.data.values import dims_of
from modeltests.suites.inputs.roles import Kind, Role
from modeltests.suites.inputs.uses import Use, Uses, attribute

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"floor": math.floor, "ceiling": math.ceil, "Min": min, "Max": max}
CACHES = (Kind.CACHE, Kind.CROSS_CACHE)


@dataclass(frozen=True)
class Scale:
    """The sizes of whatever neither the model nor its user has fixed."""

    batch: int = 1
    length: int = 32
    side: int = 224  # of a picture
    past: int = 0  # the tokens in a decoder's cache
    new: int | None = None  # the tokens that a decoder is given, if not `length`


class Sizes:
    """The shapes of one draw. A name that several inputs use has one size, and an expression of names is solved."""

    def __init__(
        self,
        ports: Sequence[onnx.ValueInfoProto],
        roles: Mapping[str, Role],
        uses: Uses,
        config: Mapping[str, int],
        scale: Scale,
        named: Mapping[str, int],
        given: Mapping[str, Sequence[int]],
    ) -> None:
        """Solve the shapes. `named` has the user's sizes of dimensions, and `given` the user's shapes of inputs."""
        self._roles, self._uses, self._config, self._scale = roles, uses, config, scale
        self._users, self._named = set(named), dict(named)
        self._caches = [port for port in ports if roles[port.name].kind is Kind.CACHE]
        self._one_token = any(re.search(r"past.*\+ *1$", label) for port in ports for label in labels(port.type))
        self.shapes = {name: tuple(shape) for name, shape in given.items()}
        self.past = self.new = self.encoded = self.sequence = 0
        tensors = [port for port in ports if port.type.HasField("tensor_type")]
        for port in tensors:
            for label, size in zip(labels(port.type), self._required(port), strict=False):
                if size and label.isidentifier():
                    self._named.setdefault(label, size)
        for port in sorted(tensors, key=lambda port: roles[port.name].kind in (Kind.MASK, Kind.CROSS_CACHE)):
            self.shapes.setdefault(port.name, self.of(port.type, port))
            self._note(port)

    def of(self, kind: onnx.TypeProto, port: onnx.ValueInfoProto | None = None) -> tuple[int, ...]:
        """Give the shape of an input, or of an item in a sequence, which has no `port`."""
        dims, required = dims_of(kind), self._required(port) if port else []
        if dims is None and not required:
            return (self._scale.length,)
        dims, names = dims if dims is not None else [None] * len(required), labels(kind)
        shape = []
        for axis, dim in enumerate(dims):
            label = names[axis] if names else ""
            if dim is None and port and label not in self._users:
                dim = self._derived(port, axis, dims)
            if dim is None:
                usual = required[axis] if required else None
                dim = self._solved(label, usual or self._usual(port, label, axis, dims))
            shape.append(dim)
        return tuple(shape)

    def _note(self, port: onnx.ValueInfoProto) -> None:
        """Take the lengths that other inputs must agree with from the first input that has each."""
        shape, kind, name = self.shapes[port.name], self._roles[port.name].kind, port.name.lower()
        if self._caches and port is self._caches[0]:
            dims = self._required(port) or dims_of(port.type) or ()
            free = [axis for axis, dim in enumerate(dims) if dim is None and axis]
            self.past = shape[free[-1] if free else -2]
        elif "encoder" in name and kind not in CACHES and len(shape) > 1:
            self.encoded = self.encoded or shape[1]
        elif kind not in (*CACHES, Kind.MASK) and len(shape) > 1:
            free = [size for size, dim in zip(shape[1:], (dims_of(port.type) or ())[1:], strict=False) if dim is None]
            self.new, self.sequence = self.new or shape[1], self.sequence or [*free, shape[1]][0]

    def _derived(self, port: onnx.ValueInfoProto, axis: int, dims: list[int | None]) -> int | None:
        """Give a size that follows from other inputs, whatever an exporter has called it."""
        kind = self._roles[port.name].kind
        if kind is Kind.MASK and self._caches and axis == len(dims) - 1 and "encoder" not in port.name.lower():
            return self.past + self.new
        return self.encoded if kind is Kind.CROSS_CACHE and axis == len(dims) - 2 and self.encoded else None

    def _required(self, port: onnx.ValueInfoProto) -> list[int | None]:
        """Give the sizes that the first weights to meet an input demand of it, or that config.json does."""
        dims = dims_of(port.type)
        for use in self._uses.of_shape(port.name):
            if use.operator == "GroupQueryAttention" and use.position in (3, 4) and (head := self._head_size(use)):
                return [None, attribute(use.node, "kv_num_heads", 1), None, head]
            weight = self._uses.weight_shape(use.node.input[1]) if len(use.node.input) > 1 else None
            if not weight or use.position or len(weight) < 2:
                continue
            if use.operator == "Conv" and (dims is None or len(dims) == len(weight)):
                frames = 2 * self._config.get("max_source_positions", 0)  # as in Whisper
                side = frames if len(weight) == 3 else self._config.get("image_size")
                return [None, weight[1] * attribute(use.node, "group", 1), *[side or None] * (len(weight) - 2)]
            if use.operator in ("MatMul", "Gemm") and dims != [] and not attribute(use.node, "transA", 0):
                return [*[None] * (len(dims or [1, 1]) - 1), weight[attribute(use.node, "transB", 0) - 2]]
        return []

    def _head_size(self, use: Use) -> int:
        """Work out the size of an attention's heads from its query, which may hold the keys and values too."""
        packed = 0 if use.node.input[1] else 2 * attribute(use.node, "kv_num_heads", 1)
        return self._uses.width(use.node.input[0]) // (attribute(use.node, "num_heads", 1) + packed)

    def _usual(self, port: onnx.ValueInfoProto | None, label: str, axis: int, dims: list[int | None]) -> int:
        scale, kind = self._scale, self._roles[port.name].kind if port else Kind.DATA
        is_last_free = all(dim is not None for dim in dims[axis + 1 :])
        if kind is Kind.CACHE and axis and "batch" not in label and (is_last_free or "past" in label):
            return scale.past
        if "batch" in label or (not axis and not (kind is Kind.POSITION and len(dims) == 1)):
            return scale.batch
        if port and self._caches and kind not in CACHES and "encoder" not in port.name.lower():
            return 1 if self._one_token else scale.new or scale.length
        if len(dims) != 4 or kind in (*CACHES, Kind.MASK, Kind.INDEX):
            return scale.length
        return 3 if axis == 1 and dims[3] not in (1, 3) else scale.side

    def _solved(self, label: str, usual: int) -> int:
        """Give a dimension's size. A name that has none yet gets the usual one."""
        if label.isidentifier() or label in self._named:
            return self._named.setdefault(label, usual)
        with suppress(SyntaxError, ValueError, KeyError, TypeError, ZeroDivisionError):
            return max(0, math.floor(self._evaluated(ast.parse(label.strip(), mode="eval").body, usual)))
        return usual

    def _evaluated(self, term: ast.expr, usual: int) -> Any:
        if isinstance(term, ast.Name):
            return self._named.setdefault(term.id, self._scale.past if "past" in term.id else usual)
        if isinstance(term, ast.BinOp):
            return _ARITHMETIC[type(term.op)](self._evaluated(term.left, usual), self._evaluated(term.right, usual))
        if isinstance(term, ast.Call) and isinstance(term.func, ast.Name):
            return _FUNCTIONS[term.func.id](*(self._evaluated(each, usual) for each in term.args))
        if isinstance(term, ast.Constant) and type(term.value) is int:
            return term.value
        raise ValueError("not a size")


def labels(kind: onnx.TypeProto) -> list[str]:
    """Give the name of each dimension of a tensor, which is empty if it has none."""
    return ["" if dim.dim_param.isdecimal() else str(dim.dim_param) for dim in kind.tensor_type.shape.dim]


def dimension_names(ports: Sequence[onnx.ValueInfoProto]) -> list[str]:
    """List the names that the dimensions of these ports have or use."""
    every = [label for port in ports for label in labels(port.type) if label]
    return list(dict.fromkeys([*every, *re.findall(r"[A-Za-z_]\w*", " ".join(every))]))


def batched_inputs(signature: Signature) -> list[str]:
    """Name the inputs whose first axis is free."""
    return [port.name for port in signature.inputs if (dims_of(port.type) or [0])[0] is None]


def with_batch(data_sets: Sequence[dict[str, Any]], names: Sequence[str], batch: int) -> dict[str, Any]:
    """Resize the first data set to a batch, taking rows in turn from all that are shaped like it, so they vary."""
    first = data_sets[0]
    alike = [each for each in data_sets if all(each[name].shape[1:] == first[name].shape[1:] for name in names)]
    rows = {name: np.concatenate([each[name] for each in alike]) for name in names}
    return first | {name: pool[np.arange(batch) % len(pool)] for name, pool in rows.items()}
