"""The arithmetic on single elements that `onnx.reference` does slowly or wrongly."""

from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor, is_float
from modeltests.accuracy.reference.definitions import NoOpinion, Readings, defines, wide


@defines("Div")
def divide(a: Tensor, b: Tensor) -> Any:
    """Divide. Integers are rounded towards zero."""
    if is_float(a.dtype):
        return a / b
    if not b.all():
        raise NoOpinion("an integer divided by zero has no defined result")
    return (a - np.fmod(a, b)) // b


@defines("Pow")
def power(x: Tensor, exponent: Tensor) -> Any:
    """Raise to a power. The result has the type of the base."""
    base = wide(x)
    if exponent.ndim == 0 and exponent in (2, 3):  # many times as fast
        y = base * base if exponent == 2 else base * base * base
    else:
        y = base ** wide(exponent)
    if not is_float(x.dtype) and not (np.abs(y) < min(np.iinfo(x.dtype).max + 1, 2**53)).all():
        raise NoOpinion("so large an integer power has no defined result")
    return y.astype(x.dtype)


@defines("Clip")
def clip(x: Tensor, min: Any = None, max: Any = None) -> Any:
    """Keep values within bounds, which are attributes before opset 11. One that is left out may be finite or not."""
    if any(bound is not None and bound != bound for bound in (min, max)):
        raise NoOpinion("a bound of NaN is unspecified")
    y = x if min is None else np.maximum(x, np.asarray(min, x.dtype))
    y = y if max is None else np.minimum(y, np.asarray(max, x.dtype))
    if x.dtype.kind != "f" or not np.isinf(y).any():
        return y
    largest = np.finfo(x.dtype).max
    return Readings(y.clip(-largest if min is None else -np.inf, largest if max is None else np.inf), y)
