"""Find and call our own definition of a node's operator.

A definition takes the node's inputs by position, with None for one that is left out, and its attributes by keyword. If
it has the keyword `call`, it is told the opset and which outputs are wanted. It computes in float64, and returns one
output or a tuple. Each float64 array among them is then rounded to the type of the node's first float input.
"""

import functools
import importlib
import inspect
import math
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from modeltests.accuracy.comparing.elementwise import Tensor, is_float
from modeltests.common.errors import CaseError

Definition = TypeVar("Definition", bound=Callable[..., Any])
MICROSOFT = "com.microsoft"
_OPERATORS = "modeltests.accuracy.reference.operators"
_BLOCK = 1 << 22  # elements of a matrix that are widened at a time
_SLAB, _FEWEST_ROWS = 1 << 16, 16  # of `by_rows`: a slab of this many elements stays in the cache
_defined: dict[tuple[str, str], Callable[..., Any]] = {}


class NoOpinion(CaseError):
    """Nothing independent can compute a node, so it counts as not covered."""


class Call(NamedTuple):
    """What a definition may need to know of its node, besides the inputs and the attributes."""

    operator: str
    opset: int
    outputs: Sequence[str]  # with "" for one that is not wanted


class Exactly(NamedTuple):
    """An output that already has its type, and is not to be rounded to that of the inputs."""

    value: Any


class Readings(NamedTuple):
    """The answers that an unclear specification allows. `usual` is how ONNX Runtime has always read it."""

    usual: Any
    other: Any
    more: Sequence[Any] = ()


def defines(*operators: str, domain: str = "") -> Callable[[Definition], Definition]:
    """Make a function the definition of these operators."""

    def register(function: Definition) -> Definition:
        _defined.update({(domain, operator): function for operator in operators})
        return function

    return register


def is_defined(node: onnx.NodeProto) -> bool:
    """Say whether we define a node's operator."""
    return _key(node) in _definitions()


def by_definition(node: onnx.NodeProto, opset: int, inputs: Sequence[Any]) -> list[list[Any]]:
    """Compute a node's outputs under each reading of its specification, the usual one first.

    Raises NoOpinion if the definition does not know one of the node's inputs or attributes, or gives too few outputs.
    """
    function = _definitions()[_key(node)]
    keywords = {attribute.name: _value_of(attribute) for attribute in node.attribute}
    signature = _signature(function)
    if "call" in signature.parameters:
        keywords["call"] = Call(node.op_type, opset, list(node.output))
    given = list(inputs)
    while given and given[-1] is None:
        given.pop()
    try:
        signature.bind(*given, **keywords)
    except TypeError as error:
        raise NoOpinion(f"our {node.op_type} does not fit this node: {error}") from None
    with np.errstate(all="ignore"):
        answer = function(*given, **keywords)
        floats = (each.dtype for each in given if isinstance(each, np.ndarray) and is_float(each.dtype))
        dtype = next(floats, np.dtype(np.float32))
        readings = [answer.usual, answer.other, *answer.more] if isinstance(answer, Readings) else [answer]
        return [_outputs(node, each, dtype) for each in readings]


def require(holds: bool, otherwise: str) -> None:
    """Raise NoOpinion unless something holds. `otherwise` names what the definition would have to handle."""
    if not holds:
        raise NoOpinion(f"we have no answer for {otherwise}")


def wide(value: Any) -> Tensor:
    """Return numbers as float64."""
    return np.asarray(value, np.float64)


def product(left: Tensor, right: Tensor) -> Tensor:
    """Multiply matrices in float64, as `np.matmul` does. A large weight is widened a block of columns at a time."""
    if right.ndim != 2 or right.size <= _BLOCK:
        return np.asarray(wide(left) @ wide(right))
    left, step = wide(left), max(1, _BLOCK // len(right))
    blocks = [left @ wide(right[:, start : start + step]) for start in range(0, right.shape[1], step)]
    return np.concatenate(blocks, axis=-1)


def by_rows(function: Callable[[Tensor], Tensor], x: Tensor, width: int) -> Tensor:
    """Turn each row of a tensor into one of `width` elements, a few rows at a time, so that no float64 copy is held."""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    y, step = np.empty((len(rows), width), x.dtype), max(_FEWEST_ROWS, _SLAB // max(1, width))
    for start in range(0, len(rows), step):
        y[start : start + step] = function(rows[start : start + step])
    return y.reshape(*x.shape[:-1], width)


def _outputs(node: onnx.NodeProto, answer: Any, dtype: np.dtype[Any]) -> list[Any]:
    values = list(answer) if type(answer) is tuple else [answer]
    values += [None] * (len(node.output) - len(values))
    if any(name and value is None for name, value in zip(node.output, values, strict=False)):
        raise NoOpinion(f"our {node.op_type} does not give all of this node's outputs")
    return [_rounded(value, dtype) for value in values[: len(node.output)]]


def _rounded(value: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(value, Exactly):
        return value.value
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value, dtype if value.dtype == np.float64 else None)
    return value


def _value_of(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == attribute.STRING:
        return value.decode()
    if attribute.type == attribute.STRINGS:
        return [text.decode() for text in value]
    return numpy_helper.to_array(value) if attribute.type == attribute.TENSOR else value


def _key(node: onnx.NodeProto) -> tuple[str, str]:
    return "" if node.domain == "ai.onnx" else node.domain, node.op_type


_signature = functools.cache(inspect.signature)


@functools.cache
def _definitions() -> dict[tuple[str, str], Callable[..., Any]]:
    for module in pkgutil.iter_modules(importlib.import_module(_OPERATORS).__path__):
        importlib.import_module(f"{_OPERATORS}.{module.name}")
    return _defined
