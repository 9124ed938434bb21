"""Draw inputs for a model that has no test data. docs/suites.md describes the draw."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx

from modeltests.common.errors import CaseError, suggestion
from modeltests.suites.case import InputHint
from modeltests.suites.data.values import dims_of, dtype_of

_WORDS = np.array(["alpha", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel"], object)
_BATCH = ""  # the name under which the size of a free first axis is kept
_ITEMS = 3  # in a sequence or a map


def seeded_data_sets(
    ports: list[onnx.ValueInfoProto], batch: int = 1, hints: Mapping[str, InputHint] | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield two named sets of drawn inputs, so that a check which passes whatever the input can be noticed."""
    for seed in range(2 if ports else 1):
        yield f"seed_{seed}", draw_inputs(ports, seed, batch, hints)


def draw_inputs(
    ports: list[onnx.ValueInfoProto], seed: int, batch: int = 1, hints: Mapping[str, InputHint] | None = None
) -> dict[str, Any]:
    """Draw a value for each input. One seed always gives the same values."""
    random = np.random.RandomState(seed)  # numpy promises that this stream never changes
    named_sizes, hints = {_BATCH: batch}, hints or {}
    kinds = {port.name: port.type for port in ports}
    for name, hint in hints.items():
        if name not in kinds:
            raise CaseError(f"its list entry describes the input '{name}', which it lacks. {suggestion(name, kinds)}")
        kinds[name] = _with_shape(name, kinds[name], hint, named_sizes)
    inputs = {}
    for name, kind in kinds.items():
        try:
            drawn = _draw(kind, random, seed, named_sizes)
            inputs[name] = _as_hinted(drawn, hints[name], random) if name in hints else drawn
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            remedy = f"Check its list entry: {error}" if name in hints else "Give it test data"
            raise CaseError(f"no values can be drawn for input '{name}'. {remedy}.") from error
    return inputs


def _with_shape(name: str, kind: onnx.TypeProto, hint: InputHint, named_sizes: dict[str, int]) -> onnx.TypeProto:
    """Give an input its hinted shape. A named dimension takes that size in all inputs, and a batch sweep wins."""
    if not kind.HasField("tensor_type"):
        raise CaseError(f"its list entry describes the input '{name}', which is not a tensor. Give it test data.")
    shape = list(np.shape(hint.value)) if hint.shape is None and isinstance(hint.value, list) else hint.shape
    if shape is None:
        return kind
    dims = dims_of(kind)
    fits = (dim in (None, size) for dim, size in zip(dims or (), shape, strict=True))
    if dims is not None and (len(dims) != len(shape) or not all(fits)):
        shapes = f"the shape {shape}, and the model has {[dim or 'free' for dim in dims]}"
        raise CaseError(f"its list entry gives '{name}' {shapes}. Fix the entry.")
    if dims and dims[0] is None and named_sizes[_BATCH] > 1:
        shape = [named_sizes[_BATCH], *shape[1:]]
    for dim, size in zip(kind.tensor_type.shape.dim, shape, strict=False):
        if dim.dim_param:
            named_sizes.setdefault(dim.dim_param, size)
    return onnx.helper.make_tensor_type_proto(kind.tensor_type.elem_type, shape)


def _as_hinted(drawn: Any, hint: InputHint, random: np.random.RandomState) -> Any:
    whole = drawn.dtype.kind in "biu" or "int" in drawn.dtype.name
    given = np.asarray(hint.range if hint.value is None else hint.value)
    if hint.value is None and hint.range is None:
        return drawn
    if whole and not np.array_equal(given.astype(drawn.dtype), given):
        raise ValueError(f"{drawn.dtype.name} cannot hold {given.tolist()}")
    if hint.value is not None:
        return np.broadcast_to(given, drawn.shape).astype(drawn.dtype)
    low, high = given.tolist()
    values = random.randint(int(low), int(high) + 1, drawn.shape) if whole else random.uniform(low, high, drawn.shape)
    return np.asarray(values).astype(drawn.dtype)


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
