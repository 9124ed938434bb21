"""List where `onnx.reference` is silently wrong, or where the specification allows more than one answer.

This is for the operators that we do not define. Whatever an entry covers is a place where a runtime's bugs go unseen,
so each is narrow, and a short definition is better. Each has its evidence in tests/accuracy/test_known_faults.py.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx

from modeltests.accuracy.comparing.elementwise import is_float
from modeltests.common.nodes import with_inner

ONNX_VERSION = tuple(int(part) for part in onnx.__version__.split(".")[:2])


def known_fault(node: onnx.NodeProto, opset: int, inputs: Sequence[Any]) -> str:
    """Say why `onnx.reference` must not be trusted for this node on these inputs, or give ""."""
    faults = _faults_of(node.op_type) if node.domain in ("", "ai.onnx", "ai.onnx.ml") else ()
    return next((fault.reason for fault in faults if fault.applies(_Node(node, opset, inputs))), "")


def is_misread(graph: onnx.GraphProto) -> bool:
    """Say whether a graph has a type that numpy lacks, and that this onnx gives as bits or as another type."""
    if ONNX_VERSION >= (1, 19):
        return False
    attributes = [attribute for node in with_inner(graph.node) for attribute in node.attribute]
    types = [port.type.tensor_type.elem_type for port in graph.input]
    types += [tensor.data_type for each in (graph, *(each.g for each in attributes)) for tensor in each.initializer]
    types += [each.i if each.name in ("to", "dtype", "output_dtype") else each.t.data_type for each in attributes]
    return any(each >= onnx.TensorProto.BFLOAT16 for each in types)


class _Node:
    """A node as an entry sees it: `n[0]` is an input or None, and `n.get(name)` an attribute."""

    def __init__(self, proto: onnx.NodeProto, opset: int, inputs: Sequence[Any]) -> None:
        self.proto, self.opset, self._inputs = proto, opset, inputs

    def __getitem__(self, position: int) -> Any:
        return self._inputs[position] if position < len(self._inputs) else None

    def get(self, name: str, default: Any = None) -> Any:
        found = (onnx.helper.get_attribute_value(each) for each in self.proto.attribute if each.name == name)
        return next(found, default)


class Fault(NamedTuple):
    """One entry."""

    operators: str
    reason: str
    applies: Callable[[_Node], object]


@cache
def _faults_of(operator: str) -> list[Fault]:
    return [fault for fault in FAULTS if operator in fault.operators.split()]


def _leaves(values: Any, integers: Any) -> bool:
    """Say whether some float is NaN or, once truncated, outside this integer type."""
    limits = np.iinfo(integers)
    low, high = np.trunc([float(values.min(initial=0)), float(values.max(initial=0))]).tolist()
    return not limits.min <= low <= high <= limits.max


def _cast_type(n: _Node) -> Any:
    return n[1].dtype if n.get("to") is None else onnx.helper.tensor_dtype_to_np_dtype(n.get("to"))


FAULTS = (
    Fault(
        "ConcatFromSequence DFT MaxUnpool Unique",
        "onnx.reference has faults in this operator before onnx 1.24",
        lambda n: ONNX_VERSION < (1, 24),
    ),
    Fault(
        "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
        "the result is random",
        lambda n: True,
    ),
    Fault("Dropout", "training is random", lambda n: n[2] is not None and n[2] and (n[1] is None or n[1])),
    Fault("Dropout", "the mask is unspecified before opset 12", lambda n: n.opset < 12 and any(n.proto.output[1:])),
    Fault("ArgMax ArgMin Unique", "the order of NaN is unspecified", lambda n: (n[0] != n[0]).any()),
    Fault(
        "Cast CastLike",
        "a float outside the integer type has no defined result",
        lambda n: _cast_type(n).kind in "iu" and is_float(n[0].dtype) and _leaves(n[0], _cast_type(n)),
    ),
    Fault(
        "Cast CastLike",
        "a float may be rounded or truncated to an integer of a few bits",
        lambda n: _cast_type(n).name in ("int2", "int4", "uint2", "uint4") and is_float(n[0].dtype),
    ),
    Fault(
        "Cast CastLike",
        "the text of a float or a boolean is unspecified",
        lambda n: _cast_type(n).kind in "OU" and n[0].dtype.kind in "fb",
    ),
    Fault(
        "Cast CastLike",
        "the truth of a text is unspecified",
        lambda n: _cast_type(n).kind == "b" and n[0].dtype.kind in "OU",
    ),
    Fault(
        "DFT",
        "a one-sided inverse of more frequencies than its length has is unspecified",
        lambda n: (
            n.get("inverse")
            and n.get("onesided")
            and n[1] is not None
            and n[0].shape[n.get("axis", 1 if n.opset < 20 else -2) if n[2] is None else n[2].item()] > n[1] // 2 + 1
        ),
    ),
    Fault("StringSplit", "an empty string may have one part or none", lambda n: n.get("delimiter") and "" in n[0].flat),
    Fault("FeatureVectorizer", "a vector may be one row or one column", lambda n: n[0].ndim == 1),
)
