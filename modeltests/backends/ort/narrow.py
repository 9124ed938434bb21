"""Tensors of the types that numpy lacks: bfloat16, float8, and 4 and 2 bits. They cross as raw bytes."""

import ctypes
import re
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from modeltests.common.errors import CaseError

_NARROW = re.compile(r"bfloat16|float[468]_?e|int[24]\b", re.IGNORECASE)


def is_narrow(type_name: str) -> bool:
    """Say whether a type, as numpy or ONNX Runtime names it, is one that numpy itself lacks."""
    return bool(_NARROW.search(type_name))


def require_support() -> None:
    """Raise CaseError if onnx or the runtime is too old for these types."""
    if not hasattr(onnxruntime.OrtValue, "element_type") or onnx.helper.tensor_dtype_to_np_dtype(16).name != "bfloat16":
        raise CaseError(
            f"bfloat16, float8 and 4-bit tensors need onnx 1.19 and ONNX Runtime 1.21, and these are "
            f"{onnx.__version__} and {onnxruntime.__version__}. Upgrade them."
        )


def to_runtime(array: Any) -> Any:
    """Copy an array into an OrtValue."""
    if not is_narrow(array.dtype.name):
        return onnxruntime.OrtValue.ortvalue_from_numpy(np.asarray(array, order="C"))
    tensor = numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(list(array.shape), int(tensor.data_type))
    if content := tensor.raw_data:
        ctypes.memmove(value.data_ptr(), content, len(content))
    return value


def from_runtime(value: Any) -> Any:
    """Copy an OrtValue into an array."""
    if not is_narrow(value.data_type()):
        return value.numpy()
    tensor = onnx.TensorProto(data_type=value.element_type(), dims=value.shape())
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    size = len(numpy_helper.from_array(np.zeros(value.shape(), dtype)).raw_data)
    tensor.raw_data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return numpy_helper.to_array(tensor)
