"""Tensors in raw .bin files, as trtexec's --loadInputs takes them. The graph gives their type and shape."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from modeltests.common.errors import CaseError, DamagedFile
from modeltests.suites.data.values import described, dims_of, dtype_of
from modeltests.suites.model_file import reject_lfs_pointer

_REMEDY = "Save it as a .npy or .pb file, which holds its own type and shape."
_WHOLE_BYTES = (
    "FLOAT",
    "DOUBLE",
    "BOOL",
    "COMPLEX",
    "BFLOAT16",
    "FLOAT16",
    "FLOAT8",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
)


def read_raw(path: Path, port: onnx.ValueInfoProto) -> Any:
    """Read the tensor of a port. One free dimension is solved from the file's size, and any doubt is a CaseError."""
    try:
        with path.open("rb") as file:
            reject_lfs_pointer(path, start := file.read(100))
        if start.startswith(b"\x93NUMPY"):
            raise CaseError(f"{path}: this is a numpy file, not a raw tensor. Rename it to {path.stem}.npy.")
        shape = _shape(path, port, path.stat().st_size)
        return np.fromfile(path, dtype_of(port.type)).reshape(shape)
    except OSError as error:
        raise DamagedFile(f"{path}: cannot be read: {error.strerror}. Check the path.") from error


def _shape(path: Path, port: onnx.ValueInfoProto, size: int) -> list[int]:
    kind = onnx.TensorProto.DataType.Name(port.type.tensor_type.elem_type).removeprefix("U")
    if not kind.startswith(_WHOLE_BYTES) or kind.startswith(("FLOAT4", "FLOAT6")):
        raise CaseError(f"{path}: '{port.name}' is not a tensor of numbers that fill whole bytes. {_REMEDY}")
    dims, what = dims_of(port.type), f"'{port.name}', which is {described(port.type)}"
    if dims is None or dims.count(None) > 1:
        raise CaseError(f"{path}: its size does not give the shape of {what}. {_REMEDY}")
    step = dtype_of(port.type).itemsize * math.prod(dim for dim in dims if dim is not None)
    fits = (0 < step <= size and size % step == 0) if None in dims else size == step
    if not fits:
        needed = f"a multiple of {step}" if None in dims else step
        raise DamagedFile(f"{path}: it has {size} bytes, and {what}, needs {needed}. {_REMEDY}")
    return [size // step if dim is None else dim for dim in dims]
