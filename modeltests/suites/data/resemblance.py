"""Tell by its shape whether a file that is not read could be one of a model's inputs or outputs."""

import math
from contextlib import ExitStack, suppress
from pathlib import Path

import onnx

from modeltests.common.errors import CaseError, UserError
from modeltests.suites.data import npz, polygraphy
from modeltests.suites.data.data_sets import Ports, Signature
from modeltests.suites.data.file_names import polygraphy_role
from modeltests.suites.data.npz import LABELS
from modeltests.suites.data.values import dims_of, dtype_of, read_value

_RAW = (".bin", ".raw", ".dat")
_MOST_PARSED_BYTES = 1 << 28  # a larger .pb file is more likely another framework's model


def roles_in(path: Path, signature: Signature) -> list[set[str]]:
    """Say for each tensor in a file whether it fits an "input", an "output", both or neither."""
    ports = {"input": _tensors(signature.inputs), "output": _tensors(signature.outputs)}
    suffix = path.suffix.lower()
    with suppress(OSError, CaseError, UserError):
        if suffix == ".json":
            if role := polygraphy_role(path):
                return [{role}]
            return [set(ports)] if polygraphy.role_in(path) else []  # one iteration's file may hold either
        if suffix in _RAW:
            size = path.stat().st_size
            return [{role for role, own in ports.items() if any(_bytes_of(port) == size for port in own)}]
        return [
            {role for role, own in ports.items() if any(_fits(shape, dims_of(port.type)) for port in own)}
            for shape in _shapes_in(path)
        ]
    return []


def _tensors(ports: Ports) -> Ports:
    return [port for port in ports if port.type.tensor_type.elem_type]


def _shapes_in(path: Path) -> list[tuple[int, ...]]:
    if path.suffix.lower() in (".npy", ".npz"):
        with ExitStack() as stack:
            return [rows.shape for key, rows in npz.open_arrays(stack, path, path.parent).items() if key != LABELS]
    if path.suffix.lower() == ".pb" and path.stat().st_size <= _MOST_PARSED_BYTES:
        return [read_value(path, onnx.TypeProto())[1].shape]
    return []


def _bytes_of(port: onnx.ValueInfoProto) -> int | None:
    """Give the size of a port's tensor with each free dimension as 1. Any multiple of that would fit most files."""
    dims = dims_of(port.type)
    return None if dims is None else dtype_of(port.type).itemsize * math.prod(dim or 1 for dim in dims)


def _fits(shape: tuple[int, ...], dims: list[int | None] | None) -> bool:
    """Say whether a shape is a declared one, perhaps without its batch axis, or as a stack of samples."""
    if dims is None:
        return True
    forms = [dims, [None, *dims]]
    if len(dims) > 1 and dims[0] in (None, 1):
        forms += [dims[1:], [None, *dims[1:]]]
    return any(
        len(form) == len(shape) and all(dim in (None, size) for dim, size in zip(form, shape, strict=True))
        for form in forms
    )
