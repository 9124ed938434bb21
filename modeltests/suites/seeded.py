"""Draw inputs for a model that has no test data. docs/suites.md describes the draw."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from modeltests.common.errors import CaseError
from modeltests.suites.values import dims_of, dtype_of

_WORDS = np.array(["alpha", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel"], object)
_BATCH = ""  # the name under which the size of a free first axis is kept
_ITEMS = 3  # in a sequence or a map


def seeded_data_sets(ports: list[onnx.ValueInfoProto], batch: int = 1) -> Iterator[tuple[str, dict[str, Any]]]:
    """Two, so that a check which passes whatever the input can be told."""
    for seed in range(2 if ports else 1):
        yield f"seed_{seed}", draw_inputs(ports, seed, batch)


def draw_inputs(ports: list[onnx.ValueInfoProto], seed: int, batch: int = 1) -> dict[str, Any]:
    random = np.random.RandomState(seed)  # numpy promises that this stream never changes
    named_sizes = {_BATCH: batch}
    inputs = {}
    for port in ports:
        try:
            inputs[port.name] = _draw(port.type, random, seed, named_sizes)
        except (KeyError, TypeError, ValueError) as error:
            raise CaseError(f"no values can be drawn for input '{port.name}'. Give it test data.") from error
    return inputs


def _draw(kind: onnx.TypeProto, random: np.random.RandomState, seed: int, named_sizes: dict[str, int]) -> Any:
    def inner(item: onnx.TypeProto) -> Any:
        return _draw(item, random, seed, named_sizes)

    if kind.HasField("optional_type"):
        return inner(kind.optional_type.elem_type)
    if kind.HasField("sequence_type"):
        return [inner(kind.sequence_type.elem_type) for _ in range(_ITEMS)]
    if kind.HasField("map_type"):
        keys = _WORDS[:_ITEMS] if kind.map_type.key_type == onnx.TensorProto.STRING else range(_ITEMS)
        return {key: inner(kind.map_type.value_type).flat[0] for key in keys}
    shape, dtype = _shape(kind, named_sizes), dtype_of(kind)
    if dtype.kind == "O":
        return np.asarray(random.choice(_WORDS, shape), object)
    if dtype.kind in "biu":
        values = random.randint(0, 256 if dtype == np.uint8 and len(shape) > 2 else 2, shape)
        values.flat[:1] = (seed + 1) % 2  # so that two seeds differ even in a tensor of one element
        return values.astype(dtype)
    return np.asarray(random.random_sample(shape)).astype(dtype)


def _shape(kind: onnx.TypeProto, named_sizes: dict[str, int]) -> tuple[int, ...]:
    dims = dims_of(kind)
    if dims is None:
        return (32,)
    shape = []
    for axis, dim in enumerate(dims):
        size = dim if dim is not None else _free_size(axis, dims) if axis else named_sizes[_BATCH]
        name = kind.tensor_type.shape.dim[axis].dim_param
        shape.append(named_sizes.setdefault(name, size) if name.isidentifier() else size)
    return tuple(shape)


def _free_size(axis: int, dims: list[int | None]) -> int:
    if len(dims) != 4:
        return 32
    return 3 if axis == 1 and dims[3] not in (1, 3) else 224
