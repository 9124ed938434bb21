"""Gathers, scatters and slices."""

from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor, is_float
from modeltests.accuracy.reference.definitions import Exactly, NoOpinion, defines, wide
from modeltests.accuracy.reference.operators.reductions import refuse_nan

Places = tuple[Tensor, ...]
_REDUCTIONS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@defines("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    """Take entries along one axis."""
    place: Any = (*[slice(None)] * (axis % x.ndim), indices)  # `take` would first copy all of an unaligned weight
    return np.asarray(x[place], x.dtype)


@defines("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    """Take one element for each index."""
    return x[_along(indices, axis)]


@defines("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    """Take one slice for each row of indices."""
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return np.asarray(x[(*batches, *_rows(indices))], x.dtype)


@defines("ScatterElements", "Scatter")
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    """Write one element for each index."""
    return _scattered(x, _along(indices, axis), updates, reduction)


@defines("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    """Write one slice for each row of indices."""
    return _scattered(x, _rows(indices), updates, reduction)


def _along(indices: Tensor, axis: int) -> Places:
    places: list[Tensor] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return tuple(places)


def _rows(indices: Tensor) -> Places:
    if not indices.shape[-1]:
        raise NoOpinion("our gathers and scatters need an index in each row")
    return tuple(np.moveaxis(indices, -1, 0))


def _scattered(x: Tensor, places: Places, updates: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        y = x.copy()
        y[places] = updates
        if not np.array_equal(y[places], updates, equal_nan=is_float(x.dtype)):
            raise NoOpinion("the order of writes to one place is unspecified")
        return y
    if reduction not in _REDUCTIONS:
        raise NoOpinion(f"our scatters do not know the reduction {reduction}")
    if reduction in ("max", "min"):
        refuse_nan(x)
        refuse_nan(updates)
    y = x.astype(np.float64 if is_float(x.dtype) else x.dtype)
    _REDUCTIONS[reduction].at(y, places, updates.astype(y.dtype))
    return y


@defines("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Exactly:
    """Mark each index on a new axis. An index out of range marks nothing."""
    count, whole = int(depth.item()), indices.astype(np.int64)
    marks = np.where(whole < 0, whole + count, whole)[..., None] == np.arange(count)
    return Exactly(values[np.moveaxis(marks, -1, axis).astype(np.intp)])


@defines("Slice")
def slice_(x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    """Cut along some axes. The bounds are attributes before opset 10."""
    cuts = [slice(None)] * x.ndim
    axes, steps = range(len(starts)) if axes is None else axes, [1] * len(starts) if steps is None else steps
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step < 0 and end in (2**31 - 1, 2**63 - 1):
            raise NoOpinion("the largest integer may stand for either end of a backward slice")
        cuts[axis] = slice(max(int(start), -x.shape[axis]), int(end), int(step))
    return x[tuple(cuts)]


@defines("Squeeze")
def squeeze(x: Tensor, axes: Any = None) -> Tensor:
    """Drop these axes, or all of length 1."""
    if axes is not None and not np.size(axes) and 1 in x.shape:
        raise NoOpinion("an empty list of axes may mean all or none")
    return x.squeeze(None if axes is None else tuple(np.ravel(axes).tolist()))


@defines("Unsqueeze")
def unsqueeze(x: Tensor, axes: Any) -> Tensor:
    """Add axes of length 1."""
    return np.expand_dims(x, np.ravel(axes).tolist())


@defines("Shape")
def shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    """List the lengths of some axes."""
    return np.array(x.shape[start:end], np.int64)


@defines("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Any:
    """Count from `start` towards `limit`."""
    if not is_float(start.dtype):
        return np.arange(start.item(), limit.item(), delta.item(), dtype=start.dtype)
    return wide(start).item() + np.arange(np.ceil(wide(limit - start) / wide(delta)).item()) * wide(delta).item()


@defines("SequenceInsert")
def sequence_insert(sequence: list[Tensor], tensor: Tensor, position: Tensor | None = None) -> list[Tensor]:
    """Put a tensor into a sequence, by default at its end."""
    at = len(sequence) if position is None else position.item()
    return [*sequence[:at], tensor, *sequence[at:]]
