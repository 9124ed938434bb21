"""Matrix products."""

from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor, is_float
from modeltests.accuracy.reference.definitions import NoOpinion, defines, product, wide

_LONG = 256  # rows


@defines("MatMul")
def matmul(a: Tensor, b: Tensor) -> Any:
    """Multiply matrices. Integers stay exact."""
    if not is_float(a.dtype):
        return a @ b
    if a.ndim > 2 and a.shape[:-2] == b.shape[:-2] and a.size and b.size and a.shape[-2] > _LONG:
        y = np.empty((*a.shape[:-1], b.shape[-1]), a.dtype)
        for head in np.ndindex(a.shape[:-2]):  # one at a time, since attention's scores are large
            y[head] = product(a[head], b[head])
        return y
    return product(a, b)


@defines("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    broadcast: int = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    """Compute `alpha * a @ b + beta * c`."""
    a, b = a.swapaxes(-1, -2) if transA and a.ndim > 1 else a, b.T if transB else b
    if is_float(a.dtype):
        return alpha * product(a, b) + (0 if c is None or not beta else beta * wide(c))
    if (alpha, beta) != (1, 1):
        raise NoOpinion("the rounding of scaled integers is unspecified")
    return a @ b if c is None else a @ b + c


@defines("Einsum")
def einsum(*operands: Tensor, equation: str) -> Any:
    """Sum products as the equation says."""
    if is_float(operands[0].dtype):
        return np.einsum(equation.replace(" ", ""), *map(wide, operands), optimize=True)
    return np.einsum(equation.replace(" ", ""), *operands)
