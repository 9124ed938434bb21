"""`"compare": "rows"`: outputs that together form a table, whose rows may come in any order.

This only finds the order. The verdict still comes from the elementwise comparison of the reordered outputs.
"""

import functools
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from modeltests.accuracy.elementwise import Tensor, is_float
from modeltests.results.tolerances import Tolerance


def in_expected_order(
    expected: Mapping[str, Any], actual: Mapping[str, Any], tolerances: Mapping[str, Tolerance]
) -> dict[str, Any]:
    """The outputs named in `tolerances`, all under one permutation; none of them if they form no table."""
    pairs = [(expected.get(name), actual.get(name)) for name in tolerances]
    if not pairs or not all(_alike(want, got) for want, got in pairs):
        return {}
    shapes = [expected[name].shape for name in tolerances]
    batched = any(len(shape) > 2 for shape in shapes) and all(len(shape) > 1 and shape[0] == 1 for shape in shapes)
    axis = int(batched)
    count = shapes[0][axis]
    if any(shape[axis] != count for shape in shapes):
        return {}
    columns = [
        (expected[name].reshape(count, -1), actual[name].reshape(count, -1), tolerance)
        for name, tolerance in tolerances.items()
    ]

    @functools.cache
    def candidates(row: int) -> list[int]:
        fitting = np.arange(count)
        for want, got, tolerance in columns:
            fitting = fitting[_agree(want[row], got[fitting], tolerance).all(axis=1)]
        return sorted(fitting.tolist(), key=lambda other: other != row)

    order = _match(count, candidates)
    return {name: np.take(actual[name], order, axis) for name in tolerances}


def _alike(want: Any, got: Any) -> bool:
    tensors = isinstance(want, np.ndarray) and isinstance(got, np.ndarray)
    return bool(tensors and want.ndim and want.size and (want.shape, want.dtype) == (got.shape, got.dtype))


def _agree(want: Tensor, got: Tensor, tolerance: Tolerance) -> Tensor:
    if not is_float(want.dtype):
        return np.asarray(want == got)
    wide = np.result_type(want.dtype, np.float64)
    return np.asarray(np.isclose(got.astype(wide), want.astype(wide), tolerance.rtol, tolerance.atol, equal_nan=True))


def _match(count: int, candidates: Callable[[int], list[int]]) -> list[int]:
    """For each expected row, an actual row of its own: as many as can be are ones that agree with it."""
    taken_by: dict[int, int] = {}
    partner: dict[int, int] = {}
    for row in range(count):
        reached_from: dict[int, int] = {}
        waiting, free = deque([row]), None
        while waiting and free is None:
            seeker = waiting.popleft()
            for other in candidates(seeker):
                if other not in reached_from:
                    reached_from[other] = seeker
                    if other not in taken_by:
                        free = other
                        break
                    waiting.append(taken_by[other])
        while free is not None:  # each row on the path moves over by one
            seeker, given_up = reached_from[free], partner.get(reached_from[free])
            taken_by[free], partner[seeker], free = seeker, free, given_up
    spare = (other for other in range(count) if other not in taken_by)
    return [partner[row] if row in partner else next(spare) for row in range(count)]
