"""Apply what a model list's `inputs` says about each input."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from modeltests.common.errors import CaseError, suggestion
from modeltests.common.text import matches
from modeltests.suites.case import InputHint
from modeltests.suites.data.values import dims_of


def by_input(hints: Mapping[str, InputHint], ports: Sequence[onnx.ValueInfoProto]) -> dict[str, InputHint]:
    """Give each input its hint. An exact name wins over a glob, and a later glob over an earlier one."""
    names, found = [port.name for port in ports], dict[str, InputHint]()
    for key in sorted(hints, key=lambda key: key in names):
        if not (meant := [key] if key in names else [name for name in names if matches(name, [key])]):
            raise CaseError(f"its list entry describes the input '{key}', which it lacks. {suggestion(key, names)}")
        found |= dict.fromkeys(meant, hints[key])
    return found


def hinted_shape(port: onnx.ValueInfoProto, hint: InputHint, batch: int) -> list[int] | None:
    """Give the shape that a hint asks for, if it does. A batch of more than one wins over its first size."""
    if not port.type.HasField("tensor_type"):
        raise CaseError(f"its list entry describes the input '{port.name}', which is not a tensor. Give it test data.")
    shape = list(np.shape(hint.value)) if hint.shape is None and isinstance(hint.value, list) else hint.shape
    if shape is None or (dims := dims_of(port.type)) is None:
        return shape
    if len(dims) != len(shape) or not all(dim in (None, size) for dim, size in zip(dims, shape, strict=True)):
        shapes = f"the shape {shape}, and the model has {[dim or 'free' for dim in dims]}"
        raise CaseError(f"its list entry gives '{port.name}' {shapes}. Fix the entry.")
    return [batch, *shape[1:]] if dims and dims[0] is None and batch > 1 else shape


def hinted_values(hint: InputHint, shape: Sequence[int], dtype: np.dtype[Any], random: np.random.RandomState) -> Any:
    """Draw from a hint's range, or repeat its value."""
    whole = dtype.kind in "biu" or "int" in dtype.name
    given = np.asarray(hint.range if hint.value is None else hint.value)
    if whole and not np.array_equal(given.astype(dtype), given):
        raise ValueError(f"{dtype.name} cannot hold {given.tolist()}")
    if hint.value is not None:
        return np.broadcast_to(given, shape).astype(dtype)
    low, high = given.tolist()
    values = random.randint(int(low), int(high) + 1, shape) if whole else random.uniform(low, high, shape)
    return np.asarray(values).astype(dtype)
