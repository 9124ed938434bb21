"""Compute one node with `onnx.reference`, in float64 where that makes a difference."""

import functools
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from modeltests.accuracy.reference.definitions import NoOpinion
from modeltests.accuracy.reference.known_faults import known_fault

# These only move elements, or round once, so wider inputs would cost time and change nothing.
_EXACT = re.compile(
    "Add|Sub|Mul|Div|Sqrt|Neg|Abs|Relu|Clip|Min|Max|Where|Identity|Reshape|Flatten|Squeeze|Unsqueeze|Transpose|Concat"
    "|Split|Slice|Expand|Tile|Pad|Trilu|CastLike|Gather.*"
)
_WIDENED = ("float32", "float16", "bfloat16")


class OnnxReference:
    """The operators of `onnx.reference` in a model's opsets. Nodes that are alike share an evaluator."""

    def __init__(self, opsets: Mapping[str, int]) -> None:
        self._opsets, self._evaluators = dict(opsets), dict[object, Any]()

    @staticmethod
    @functools.cache
    def load() -> Any:
        """Import its evaluator, which is slow, and must not be cut short by a time limit."""
        from onnx.reference import ReferenceEvaluator

        ReferenceEvaluator(helper.make_node("Neg", ["x"], ["y"]))  # the first one imports the operators
        return ReferenceEvaluator

    def compute(self, node: onnx.NodeProto, inputs: Sequence[Any]) -> list[Any]:
        """Compute a node's outputs. Raises NoOpinion where it is not trusted, and anything where it fails."""
        if node.op_type == "Optional":  # it would wrap the value in a list, as if that were a sequence
            return [inputs[0] if inputs else None]
        opset = self._opsets[node.domain]
        if fault := known_fault(node, opset, inputs):
            raise NoOpinion(fault)
        takes, gives = _type_names(node.op_type, node.domain, opset, len(inputs), len(node.output))
        types = {name: each.dtype for name, each in zip(takes, inputs, strict=True) if isinstance(each, np.ndarray)}
        widened = set() if _EXACT.fullmatch(node.op_type) else set(gives)
        fed = {
            f"x{number}": _wide(value) if takes[number] in widened else value
            for number, value in enumerate(inputs)
            if node.input[number]
        }
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            made = iter(self._evaluator(node, fed).run(None, fed))
            outputs = zip(node.output, gives, strict=True)
            return [_in_type(next(made), types.get(kind)) if name else None for name, kind in outputs]

    def _evaluator(self, node: onnx.NodeProto, fed: Mapping[str, Any]) -> Any:
        plain = onnx.NodeProto(op_type=node.op_type, domain=node.domain, attribute=node.attribute)
        plain.input.extend(name and f"x{number}" for number, name in enumerate(node.input))
        plain.output.extend(name and f"y{number}" for number, name in enumerate(node.output))
        key = plain.SerializeToString(), *((each.dtype, each.ndim) for each in fed.values() if hasattr(each, "ndim"))
        if key not in self._evaluators:
            outputs = [onnx.ValueInfoProto(name=name) for name in plain.output if name]
            graph = helper.make_graph([plain], "node", [port_for(*each) for each in fed.items()], outputs)
            self._evaluators[key] = self.load()(graph, opsets=self._opsets)
        return self._evaluators[key]


def port_for(name: str, value: Any) -> onnx.ValueInfoProto:
    """Declare an input with the type and the rank of a tensor, or of a sequence's tensors."""
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return helper.make_tensor_sequence_value_info(name, helper.np_dtype_to_tensor_dtype(value[0].dtype), None)
    if not isinstance(value, np.ndarray):
        return onnx.ValueInfoProto(name=name)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), [None] * value.ndim)


@functools.cache
def _type_names(operator: str, domain: str, opset: int, inputs: int, outputs: int) -> tuple[list[str], list[str]]:
    """Give the specification's name for the type of each input and output, such as "T"."""
    try:
        schema = onnx.defs.get_schema(operator, opset, domain)
    except onnx.defs.SchemaError:
        raise NoOpinion("nothing defines it") from None

    def names(ports: Sequence[Any], count: int) -> list[str]:
        return [ports[min(number, len(ports) - 1)].type_str for number in range(count)]

    return names(schema.inputs, inputs), names(schema.outputs, outputs)


def _wide(value: Any) -> Any:
    return value.astype(np.float64) if isinstance(value, np.ndarray) and value.dtype.name in _WIDENED else value


def _in_type(value: Any, dtype: Any) -> Any:
    if not (isinstance(value, np.ndarray) or np.isscalar(value)):
        return value
    value = np.asarray(value, dtype)
    return value.astype(object) if value.dtype.kind == "U" else value
