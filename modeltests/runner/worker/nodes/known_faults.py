"""List where `onnx.reference` is wrong, or where the specification allows more than one answer."""

from collections.abc import Sequence
from typing import Any

import onnx


def known_fault(node: onnx.NodeProto, opset: int, inputs: Sequence[Any]) -> str:
    """Say why the evaluator must not be trusted for this node on these inputs, or give ""."""
    flags = {each.name for each in node.attribute if each.i}
    if node.op_type == "AveragePool" and {"ceil_mode", "count_include_pad"} <= flags:
        return "the evaluator misplaces a window that ceil_mode adds"
    return ""
