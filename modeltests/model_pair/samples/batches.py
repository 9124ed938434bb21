"""A batch: a few samples, as they pass between the parent and a worker."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from modeltests.common.errors import UserError
from modeltests.suites.data.npz import read_array

Column = Any  # one value for each sample: an array with them along its first axis, or a list if their shapes differ
Batch = dict[str, Column]


def column(values: Sequence[Any]) -> Column:
    """Stack the arrays of several samples, if they are alike."""
    first = values[0]
    alike = all(each.shape == first.shape and each.dtype.kind == first.dtype.kind for each in values)
    return np.array(values) if alike else list(values)


def item(values: Column, index: int) -> Any:
    """Give one sample's array."""
    return values[index] if isinstance(values, list) else values[index, ...]


def sample(batch: Mapping[str, Column], index: int) -> dict[str, Any]:
    """Give one sample's arrays by name."""
    return {name: item(values, index) for name, values in batch.items()}


def size(batch: Batch) -> int:
    """Count the samples."""
    return len(next(iter(batch.values())))


def span(names: Sequence[str]) -> str:
    """Name a batch by its first and its last sample."""
    return f"{names[0]} to {names[-1]}" if len(names) > 1 else names[0]


def common_length(shapes: Mapping[str, tuple[int, ...]], place: str) -> int:
    """Count the samples in arrays of these shapes. Raises UserError unless all have as many."""
    if len(lengths := {shape[:1] for shape in shapes.values()}) != 1 or () in lengths:
        found = ", ".join(f"'{key}' is {list(shape)}" for key, shape in shapes.items()) or "it is empty"
        raise UserError(f"{place}: {found}. Give each array the same number of samples, along its first axis.")
    return lengths.pop()[0]


def bytes_in(batch: Batch) -> int:
    """Add up the sizes of the arrays."""
    return sum(part.nbytes for values in batch.values() for part in (values if isinstance(values, list) else [values]))


def write(path: Path, batch: Batch) -> None:
    """Write a line of JSON and then the arrays' bytes, which any version of numpy reads alike."""
    listed = {name: values if isinstance(values, list) else [values] for name, values in batch.items()}
    parts = {
        name: [each.astype(str) if each.dtype.kind == "O" else each for each in own] for name, own in listed.items()
    }
    header = [
        [name, isinstance(batch[name], list), [[each.dtype.str, each.shape] for each in own]]
        for name, own in parts.items()
    ]
    path.unlink(missing_ok=True)  # or some file systems would write it through to the disk
    with path.open("wb") as file:
        file.write(json.dumps(header).encode() + b"\n")
        file.writelines(
            np.ascontiguousarray(each).reshape(-1).view(np.uint8).data for own in parts.values() for each in own
        )


def read(path: Path) -> Batch:
    """Read what `write` wrote."""
    batch = {}
    with path.open("rb") as file:
        for name, is_list, parts in json.loads(file.readline()):
            arrays = [read_array(file, np.dtype(kind), shape) for kind, shape in parts]
            batch[name] = arrays if is_list else arrays[0]
    return batch
