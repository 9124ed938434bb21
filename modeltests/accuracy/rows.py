"""`"compare": "rows"`: outputs that together form a table, whose rows may come in any order.

This only finds the order. The verdict still comes from the elementwise comparison of the reordered outputs.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from modeltests.accuracy.elementwise import Tensor, is_float
from modeltests.accuracy.matching import match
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

    partner = match(range(count), candidates)
    spare = iter(sorted(set(range(count)) - set(partner.values())))
    order = [partner[row] if row in partner else next(spare) for row in range(count)]
    return {name: np.take(actual[name], order, axis) for name in tolerances}


def _alike(want: Any, got: Any) -> bool:
    tensors = isinstance(want, np.ndarray) and isinstance(got, np.ndarray)
    return bool(tensors and want.ndim and want.size and (want.shape, want.dtype) == (got.shape, got.dtype))


def _agree(want: Tensor, got: Tensor, tolerance: Tolerance) -> Tensor:
    if not is_float(want.dtype):
        return np.asarray(want == got)
    wide = np.result_type(want.dtype, np.float64)
    return np.asarray(np.isclose(got.astype(wide), want.astype(wide), tolerance.rtol, tolerance.atol, equal_nan=True))
