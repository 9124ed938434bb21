"""`"compare": "rows"`: outputs that together form a table, whose rows may come in any order.

This only finds the order. The verdict still comes from the elementwise comparison of the reordered outputs.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor, flat, is_float
from modeltests.accuracy.comparing.matching import Candidates, agreeing, pair_off
from modeltests.results.tolerances import Tolerance

_HUGE = 1e100  # keys are made from values clipped to this, so that no sum overflows


class _Columns(NamedTuple):
    """One output, with a line for each row of the table."""

    want: Tensor
    got: Tensor
    tolerance: Tolerance


def in_expected_order(
    expected: Mapping[str, Any], actual: Mapping[str, Any], tolerances: Mapping[str, Tolerance]
) -> dict[str, Any]:
    """Reorder the rows of the outputs in `tolerances` to match the expected. Return none if they form no table."""
    if not tolerances or not all(_alike(expected.get(name), actual.get(name)) for name in tolerances):
        return {}
    shapes = {name: expected[name].shape for name in tolerances}
    axis = _row_axis(shapes)
    count, *others = {shape[axis] for shape in shapes.values()}
    if others:
        return {}
    table = [
        _Columns(expected[name].reshape(count, -1), actual[name].reshape(count, -1), tolerance)
        for name, tolerance in tolerances.items()
    ]
    partner = _partners(table)
    spare = iter(sorted(set(range(count)) - set(partner.values())))
    order = [partner[row] if row in partner else next(spare) for row in range(count)]
    return {name: np.take(actual[name], order, axis) for name in tolerances}


def may_be_class_scores(outputs: Mapping[str, Any]) -> bool:
    """Say whether all outputs are floats of the shape [1,N], where another order is most likely another answer."""
    return all(
        isinstance(value, np.ndarray) and value.shape[:-1] == (1,) and is_float(value.dtype)
        for value in outputs.values()
    )


def _alike(want: Any, got: Any) -> bool:
    tensors = isinstance(want, np.ndarray) and isinstance(got, np.ndarray)
    return bool(tensors and want.ndim and want.size and (want.shape, want.dtype) == (got.shape, got.dtype))


def _row_axis(shapes: Mapping[str, tuple[int, ...]]) -> int:
    """Choose the second axis for a batch of one, unless it holds the coordinates of a lone box."""
    lone_box = any(shape == (1, 4) and "box" in name.lower() for name, shape in shapes.items())
    if lone_box and all(len(shape) == 2 for shape in shapes.values()):
        return 0
    return int(all(len(shape) > 1 and shape[0] == 1 for shape in shapes.values()))


def _partners(table: list[_Columns]) -> dict[int, int]:
    """Pair the rows off. Those that agree where they stand start as pairs."""
    agree = np.logical_and.reduce([agreeing(*columns) for columns in table])
    in_place = {row: row for row in np.flatnonzero(agree).tolist()}
    if agree.all():
        return in_place

    def fitting(row: int, others: Tensor) -> Tensor:
        for want, got, tolerance in table:
            others = others[agreeing(want[row], got[others], tolerance)]
        return others

    def content(row: int) -> tuple[Any, ...]:
        return tuple(tuple(want[row]) if want.dtype == object else want[row].tobytes() for want, _, _ in table)

    wanted, given, reach = _keys(table)
    order = np.argsort(given, kind="stable")
    starts, stops = given[order].searchsorted(wanted - reach), given[order].searchsorted(wanted + reach, "right")
    rows = np.argsort(wanted, kind="stable").tolist()
    return pair_off(rows, Candidates(order, starts, stops, fitting, content), in_place)


def _keys(table: list[_Columns]) -> tuple[Tensor, Tensor, Tensor]:
    """Sum each row of each side into a key, and say how far from an expected row's key its partner's can be.

    The columns that vary most, in units of their tolerance, weigh most.
    """
    want, got, allowed = (np.hstack(each) for each in zip(*map(_as_numbers, table), strict=True))
    spread = want.std(axis=0)
    unit = np.maximum(allowed.mean(axis=0), 1e-6 * spread + 1 / _HUGE)
    weights = 1 / unit / (np.pi + np.argsort(np.argsort(-spread / unit)))
    rounding = 1e-9 * (np.abs(want) + allowed)
    return want @ weights, got @ weights, (allowed + rounding) @ weights


def _as_numbers(columns: _Columns) -> tuple[Tensor, Tensor, Tensor]:
    """Give both sides as finite float64, with the error that each expected value allows."""
    want, got, tolerance = columns
    if not is_float(want.dtype):
        ranks = np.unique(np.stack([want, got]), return_inverse=True)[1].reshape(2, *want.shape).astype(np.float64)
        return ranks[0], ranks[1], np.zeros(want.shape)
    want, got = (np.nan_to_num(flat(side).astype(np.float64)).clip(-_HUGE, _HUGE) for side in (want, got))
    allowed = np.minimum(tolerance.atol + min(tolerance.rtol, _HUGE) * np.abs(want), 2 * _HUGE)
    rows = len(columns.want)
    return want.reshape(rows, -1), got.reshape(rows, -1), allowed.reshape(rows, -1)
