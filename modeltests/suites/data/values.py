"""Read and write the values in the zoo's .pb files, and fit a tensor to the type that its graph declares."""

import math
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from modeltests.common.errors import CaseError, DamagedFile
from modeltests.suites import wire
from modeltests.suites.model_file import parse, read_if_small

_MOST_FIELDS = 100  # a tensor of strings has one for each
_LARGE_BYTES = 1 << 20
_MESSAGES = {"sequence_type": onnx.SequenceProto, "map_type": onnx.MapProto, "optional_type": onnx.OptionalProto}
_FLOATS = {"float16", "float32", "float64"}


def read_value(path: Path, kind: onnx.TypeProto) -> tuple[str, Any]:
    """Return the name stored in a file, and its value. The graph's type says what the file holds."""
    message = _MESSAGES.get(kind.WhichOneof("value") or "", onnx.TensorProto)()
    is_tensor, content = isinstance(message, onnx.TensorProto), read_if_small(path)
    if is_tensor and content is None and (large := _large_tensor(path)):
        return large
    what = f"a {message.DESCRIPTOR.name}"
    parse(path, message, what, content)
    if not is_tensor:  # a file that holds a tensor would read as empty
        size = message.ByteSize()
        message.DiscardUnknownFields()
        if message.ByteSize() != size:
            raise CaseError(f"{path}: the model needs {what} here, and this is something else. Store it as one.")
    try:
        return message.name, _value(message, str(path).rpartition("/")[0])
    except (ValueError, TypeError, KeyError, OSError, onnx.checker.ValidationError) as error:
        raise DamagedFile(f"{path}: not {what} that can be read ({error}). Get a fresh copy.") from error


def _large_tensor(path: Path) -> tuple[str, Any] | None:
    """Read a raw tensor straight into one array, where protobuf would make three copies. Any other gives None."""
    with suppress(OSError, ValueError, KeyError, DecodeError), path.open("rb") as file:
        parts = list(islice(wire.fields(file), _MOST_FIELDS))
        (raw,) = (part for part in parts if part.number == onnx.TensorProto.RAW_DATA_FIELD_NUMBER)
        others = (wire.read(file, part.start, part.end) for part in parts if part != raw)
        head = onnx.TensorProto.FromString(b"".join(others))
        dtype, count = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(head.data_type)), math.prod(head.dims)
        if len(parts) < _MOST_FIELDS and dtype.kind in "biufc" and raw.end - raw.content == count * dtype.itemsize:
            return head.name, np.fromfile(path, dtype.newbyteorder("<"), count, offset=raw.content).reshape(head.dims)
    return None


def _value(message: Any, folder: str) -> Any:
    if isinstance(message, onnx.TensorProto):
        return numpy_helper.to_array(message, folder)
    if isinstance(message, onnx.MapProto):
        keys = [key.decode() for key in message.string_keys] or list(message.keys)
        return dict(zip(keys, _value(message.values, folder), strict=True))
    held = [value for field, value in message.ListFields() if field.message_type is not None]
    if isinstance(message, onnx.SequenceProto):
        return [_value(item, folder) for items in held for item in items]
    return _value(held[0], folder) if held else None


def write_data_set(folder: Path, role: str, ports: list[onnx.ValueInfoProto], values: list[Any]) -> None:
    """Write `input_N.pb` or `output_N.pb`, as `role` says."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, (port, value) in enumerate(zip(ports, values, strict=True)):
        write_value(folder / f"{role}_{index}.pb", port, value)


def write_value(path: Path, port: onnx.ValueInfoProto, value: Any) -> None:
    """Write one value as a .pb file, under its port's name."""
    is_tensor = isinstance(value, np.ndarray) and not port.type.HasField("optional_type")
    if is_tensor and value.dtype.kind in "biufc" and value.nbytes > _LARGE_BYTES:
        _write_large_tensor(path, port.name, value)
        return
    message = _message(value, port.type)
    message.name = port.name
    path.write_bytes(message.SerializeToString())


def _write_large_tensor(path: Path, name: str, value: Any) -> None:
    """Write a tensor straight from its array, where protobuf would make three copies."""
    head = onnx.TensorProto(name=name, dims=value.shape, data_type=onnx.helper.np_dtype_to_tensor_dtype(value.dtype))
    with path.open("wb") as file:
        file.write(head.SerializeToString() + wire.head_of(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, value.nbytes))
        file.write(np.ascontiguousarray(value, value.dtype.newbyteorder("<")).data)


def _message(value: Any, kind: onnx.TypeProto) -> Any:
    if isinstance(value, onnx.TensorProto):
        return value
    if kind.HasField("optional_type"):
        optional = onnx.OptionalProto()
        if value is not None:
            inner = _message(value, kind.optional_type.elem_type)
            optional.elem_type = getattr(optional, _family(inner).upper())
            getattr(optional, f"{_family(inner)}_value").CopyFrom(inner)
        return optional
    if kind.HasField("sequence_type"):
        return _sequence([_message(item, kind.sequence_type.elem_type) for item in value])
    if kind.HasField("map_type"):
        values = _sequence([_message(item, kind.map_type.value_type) for item in value.values()])
        if kind.map_type.key_type == onnx.TensorProto.STRING:
            keys = [key.encode() for key in value]
            return onnx.MapProto(key_type=kind.map_type.key_type, string_keys=keys, values=values)
        return onnx.MapProto(key_type=kind.map_type.key_type, keys=list(value), values=values)
    own_type = isinstance(value, np.ndarray | np.generic)
    return numpy_helper.from_array(np.asarray(value, None if own_type else dtype_of(kind)))


def _sequence(items: list[Any]) -> onnx.SequenceProto:
    family = _family(items[0]) if items else "tensor"
    sequence = onnx.SequenceProto(elem_type=getattr(onnx.SequenceProto, family.upper()))
    getattr(sequence, f"{family}_values").extend(items)
    return sequence


def _family(message: Any) -> str:
    return str(message.DESCRIPTOR.name).removesuffix("Proto").lower()


def as_declared(value: Any, kind: onnx.TypeProto) -> Any:
    """Restore a bfloat16 or a float8 that numpy's files or an older onnx kept as bits, in an integer or a void."""
    if not (isinstance(value, np.ndarray) and kind.tensor_type.elem_type >= onnx.TensorProto.BFLOAT16):
        return value
    dtype = dtype_of(kind)
    bits = value.dtype.type is np.void or (value.dtype.name in ("uint8", "uint16") and "float" in dtype.name)
    return value.view(dtype) if bits and value.itemsize == dtype.itemsize else value


def dtype_of(kind: onnx.TypeProto) -> np.dtype[Any]:
    """Return the numpy type of a tensor's elements."""
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type))


def dims_of(kind: onnx.TypeProto) -> list[int | None] | None:
    """Return a tensor's declared shape, with None for a free dimension, or None if even the rank is free."""
    if not kind.tensor_type.HasField("shape"):
        return None
    dims = kind.tensor_type.shape.dim
    return [dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in dims]


def described(kind: onnx.TypeProto) -> str:
    """Write a tensor's declared type and shape, such as "float32 [batch, 3]"."""
    if (dims := dims_of(kind)) is None:
        return f"{dtype_of(kind).name} of any shape"
    named = zip(dims, kind.tensor_type.shape.dim, strict=True)
    sizes = ((dim.dim_param or "?") if size is None else str(size) for size, dim in named)
    return f"{dtype_of(kind).name} [{', '.join(sizes)}]"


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
