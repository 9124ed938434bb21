"""Compute a dynamically quantised model as if its activations were never rounded. Its weights stay as they are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.reference.evaluator import Evaluator, Step
from modeltests.accuracy.reference.operators.fused import plus

_ONE, _ZERO = np.ones((), np.float32), np.zeros((), np.uint8)


def _product(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Any:
    left = np.subtract(a, 0 if a_zero is None else a_zero, dtype=np.float32)
    return left @ np.subtract(b, 0 if b_zero is None else b_zero, dtype=np.float32)


def _scaled_product(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Any:
    return plus(_product(a, b, a_zero, b_zero) * a_scale * b_scale, bias).astype(b_scale.dtype)


def _dynamic_product(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Any:
    return _scaled_product(a, b, _ONE, b_scale, None, b_zero, bias)


_PRODUCTS: dict[str, Callable[..., Any]] = {
    "MatMulInteger": _product,
    "MatMulIntegerToFloat": _scaled_product,
    "DynamicQuantizeMatMul": _dynamic_product,
}


class UnroundedEvaluator(Evaluator):
    """An evaluator whose DynamicQuantizeLinear hands its floats on. A reader that needs integers raises NoAnswer."""

    def outputs_of(self, step: Step, scope: Values) -> list[Any]:
        """Compute a node's outputs."""
        node = step.node
        if node.op_type == "DynamicQuantizeLinear":
            return [self._value(scope, node.input[0]), _ONE, _ZERO]
        if product := _PRODUCTS.get(node.op_type):
            return [product(*(self._value(scope, name) if name else None for name in node.input))]
        return super().outputs_of(step, scope)
