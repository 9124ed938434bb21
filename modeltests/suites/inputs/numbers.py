"""Draw the values of an input that may hold any number of its type."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

_PAST_INT32 = 2**31, 2**34


class Style(Enum):
    """How the plain data of one draw is spread."""

    UNIT = "from 0 to 1"
    SIGNED = "signed"
    NEGATIVE = "mostly negative"
    ZEROS = "half zeros"
    TIES = "tied"
    HUGE = "past 2^31"
    LARGE_MEAN = "around 10,000"
    MASKED = "partly minus infinity"


def floats(style: Style, shape: Sequence[int], random: np.random.RandomState) -> tuple[Any, str]:
    """Draw floats, and say how."""
    if style is Style.UNIT:
        return random.random_sample(shape), style.value
    if style is Style.TIES:
        return random.randint(-4, 9, shape) / 2, "tied, in halves from -2 to 4"
    values = random.normal(-2 if style is Style.NEGATIVE else 0, 1, shape)
    if style is Style.ZEROS:
        return np.where(random.random_sample(shape) < 0.5, 0, values), style.value
    if style is Style.LARGE_MEAN:
        return values + 10_000, style.value
    return values, (style if style is Style.NEGATIVE else Style.SIGNED).value


def masked(values: Any, *, whole_rows: bool) -> Any:
    """Put minus infinity in the last place of every axis, or else in every other element of the last axis."""
    values = np.array(values, ndmin=1)
    if not whole_rows:
        values[..., 1::2] = -np.inf
    elif sum(size > 1 for size in values.shape) < 2:
        values[...] = -np.inf
    else:
        for axis in (axis for axis, size in enumerate(values.shape) if size > 1):
            values.swapaxes(0, axis)[-1] = -np.inf
    return values


def integers(
    style: Style, shape: Sequence[int], dtype: np.dtype[Any], random: np.random.RandomState
) -> tuple[Any, str]:
    """Draw integers, and say how. Those of one byte span their type, as pixels and quantised values do."""
    signed = dtype.kind == "i"
    if style is Style.HUGE:
        values = random.randint(*_PAST_INT32, shape, dtype=np.int64)
        return values * (random.choice((-1, 1), shape) if signed else 1), style.value
    low, high = {Style.NEGATIVE: (-9, 2), Style.TIES: (-1, 2), Style.UNIT: (0, 9)}.get(style, (-9, 9))
    if dtype.itemsize == 1 and style is not Style.TIES:
        low, high = (-128, 127) if signed else (0, 255)
    elif not signed:
        low, high = 0, high - low
    values = random.randint(low, high + 1, shape)
    if style is Style.ZEROS:
        return np.where(random.random_sample(shape) < 0.5, 0, values), f"from {low} to {high}, half zeros"
    return values, f"from {low} to {high}"
