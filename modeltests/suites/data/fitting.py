"""Fit a stored tensor to the type and shape that the graph declares, where that is safe."""

from typing import Any

import numpy as np
import onnx

from modeltests.common.errors import CaseError
from modeltests.suites.data.values import described, dims_of, dtype_of

_FLOATS = {"float16", "float32", "float64"}


def fitted(value: Any, port: onnx.ValueInfoProto, source: str) -> Any:
    """Return an input in its port's type. Raises CaseError, which names `source`, if it cannot stand for that input."""
    if not (isinstance(value, np.ndarray) and 0 < port.type.tensor_type.elem_type < onnx.TensorProto.BFLOAT16):
        return value
    dtype, dims = dtype_of(port.type), dims_of(port.type)
    kinds = {value.dtype.kind, dtype.kind}
    convertible = value.dtype == dtype or {value.dtype.name, dtype.name} <= _FLOATS or kinds <= {"i", "u"}
    if not convertible or (dims and not has_shape(value, dims)):  # ONNX Runtime takes any shape for a scalar
        found = f"{value.dtype.name} {list(value.shape)}"
        raise CaseError(
            f"{source}: it holds {found}, and the input '{port.name}' is {described(port.type)}. Store that."
        )
    return converted(value, port, source)


def has_shape(value: Any, dims: list[int | None]) -> bool:
    """Say whether a tensor has a declared shape, in which None is a free dimension."""
    return len(dims) == value.ndim and all(dim in (None, size) for dim, size in zip(dims, value.shape, strict=True))


def converted(value: Any, port: onnx.ValueInfoProto, source: str) -> Any:
    """Convert a tensor to its port's type. Raises CaseError if a value is out of that type's range."""
    if value.dtype == (dtype := dtype_of(port.type)):
        return value
    with np.errstate(over="ignore"):
        result = value.astype(dtype)
    lost = np.isinf(result) & np.isfinite(value) if dtype.kind == "f" else result != value
    if lost.any():
        raise CaseError(
            f"{source}: its value {value[lost][0]} does not fit the {dtype} of '{port.name}'. Store {dtype}."
        )
    return result
