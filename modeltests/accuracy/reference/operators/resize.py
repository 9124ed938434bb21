"""Resize and Upsample, computed one axis at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor, is_float
from modeltests.accuracy.reference.definitions import Call, NoOpinion, Readings, defines, wide

_TIE = 1e-6  # a place this near to halfway between two pixels is halfway


class _Axis(NamedTuple):
    """One axis that is resized. Its floats are of the type in which places are to be computed."""

    number: int
    size: int
    length: int  # of the output
    scale: Any
    start: Any  # of the region that is cropped, as shares of the size
    end: Any


@dataclass(frozen=True)
class _Options:
    antialias: int = 0
    axes: Sequence[int] = ()
    coordinate_transformation_mode: str = "half_pixel"
    cubic_coeff_a: float = -0.75
    exclude_outside: int = 0
    extrapolation_value: float = 0.0
    keep_aspect_ratio_policy: str = "stretch"
    mode: str = "nearest"
    nearest_mode: str = "round_prefer_floor"

    @property
    def crops(self) -> bool:
        return self.coordinate_transformation_mode == "tf_crop_and_resize"


@defines("Upsample")
def upsample(x: Tensor, scales: Any, *, mode: str = "nearest") -> Any:
    """Resize as opsets before 11 do."""
    shrinks = mode == "nearest" and min(scales) < 1
    if shrinks and max(scales) > 1:
        raise NoOpinion("before opset 11, the nearest pixel is unspecified")
    nearest = "ceil" if shrinks else "floor"
    options = _Options(coordinate_transformation_mode="asymmetric", mode=mode, nearest_mode=nearest)
    return _readings(x, None, np.asarray(scales), None, options)


@defines("Resize")
def resize(x: Tensor, roi: Any = None, scales: Any = None, sizes: Any = None, *, call: Call, **attributes: Any) -> Any:
    """Resize to `sizes`, or by `scales`."""
    if call.opset < 11:
        return upsample(x, roi, **attributes)
    if unknown := attributes.keys() - _Options.__annotations__:
        raise NoOpinion(f"our Resize does not know {', '.join(unknown)}")
    return _readings(x, roi, scales, sizes if sizes is not None and sizes.size else None, _Options(**attributes))


def _readings(x: Tensor, roi: Any, scales: Any, sizes: Any, options: _Options) -> Any:
    """Resize with lengths and places in float32, as runtimes have them, and in float64 too if that could differ."""
    if options.mode != "nearest" and not is_float(x.dtype):
        raise NoOpinion("the rounding of interpolated integers is unspecified")
    rough, fine = (_axes(x, roi, scales, sizes, options, real) for real in (np.float32, np.float64))
    if all(axis.length == axis.size for axis in rough) and not options.crops:
        return Readings(x, _resized(x, fine, options))
    usual = _resized(x, rough, options)
    if all(np.array_equal(_places(a, options), _places(b, options)) for a, b in zip(rough, fine, strict=True)):
        return usual
    return Readings(usual, _resized(x, fine, options))


def _axes(x: Tensor, roi: Any, scales: Any, sizes: Any, options: _Options, real: Any) -> list[_Axis]:
    numbers = [number % x.ndim for number in options.axes or range(x.ndim)]
    old = np.array([x.shape[number] for number in numbers], real)
    if sizes is None:
        scales = scales.astype(real)
        sizes = np.floor(old * scales)
    else:
        scales = sizes.astype(real) / old
        if options.keep_aspect_ratio_policy != "stretch":
            scales[:] = scales.min() if options.keep_aspect_ratio_policy == "not_larger" else scales.max()
            sizes = np.floor(old * scales + 0.5)
    starts, ends = np.split(roi.astype(real), 2) if options.crops else (np.zeros_like(old), np.ones_like(old))
    each = zip(numbers, map(int, old), map(int, sizes), scales, starts, ends, strict=True)
    return list(map(_Axis._make, each))


def _places(axis: _Axis, options: _Options) -> Any:
    """Say where in the input each element of the output lies."""
    real, mode = axis.scale.dtype.type, options.coordinate_transformation_mode
    steps, last = np.arange(axis.length, dtype=real), real(axis.size - 1)
    if mode == "asymmetric":
        return steps / axis.scale
    if mode == "tf_half_pixel_for_nn":
        return (steps + 0.5) / axis.scale
    if axis.length == 1 and mode in ("align_corners", "pytorch_half_pixel"):
        return steps
    if mode == "align_corners":  # ONNX's own cases do not round the output's length here
        return steps * last / real(axis.length - 1 if real is np.float32 else axis.size * axis.scale - 1)
    if options.crops and axis.length == 1:
        return steps + (axis.start + axis.end) * last / 2
    if options.crops:
        return axis.start * last + steps * (axis.end - axis.start) * last / real(axis.length - 1)
    shift = (axis.size - axis.length / axis.scale) / 2 if mode == "half_pixel_symmetric" else 0
    return real(shift) + (steps + 0.5) / axis.scale - 0.5


def _resized(x: Tensor, axes: list[_Axis], options: _Options) -> Tensor:
    outside = np.zeros([1] * x.ndim, bool)
    for axis in axes:
        if (axis.scale, axis.start, axis.end) == (1, 0, 1):
            continue
        places, shape = wide(_places(axis, options)), (-1, *[1] * (x.ndim - 1 - axis.number))
        if options.mode == "nearest":
            x = x.take(_nearest(places, options.nearest_mode).astype(np.intp), axis.number, mode="clip")
        else:
            x = sum(x.take(at, axis.number, mode="clip") * w.reshape(shape) for at, w in _taps(places, axis, options))  # type: ignore[assignment]
        if options.crops:
            outside = outside | ((places < 0) | (places > axis.size - 1)).reshape(shape)
    return np.where(outside, x.dtype.type(options.extrapolation_value), x) if outside.any() else x


def _nearest(places: Tensor, mode: str) -> Any:
    if mode == "round_prefer_floor":
        return np.ceil(places - 0.5 - _TIE)
    if mode == "round_prefer_ceil":
        return np.floor(places + 0.5 + _TIE)
    places = places.round(9)  # so that float64's own error moves no whole number
    return np.floor(places) if mode == "floor" else np.ceil(places)


def _taps(places: Tensor, axis: _Axis, options: _Options) -> list[tuple[Tensor, Tensor]]:
    """List the neighbours that each place is mixed from, with their weights."""
    squeeze = min(float(axis.scale), 1) if options.antialias else 1
    reach = math.ceil((2 if options.mode == "cubic" else 1) / squeeze)
    neighbours = np.add.outer(np.arange(1 - reach, 1 + reach), np.floor(places).astype(np.intp))
    distances = np.abs(neighbours - places) * squeeze
    weights = cubic(distances, options.cubic_coeff_a) if options.mode == "cubic" else np.maximum(1 - distances, 0)
    if options.exclude_outside:
        weights *= (neighbours >= 0) & (neighbours < axis.size)
    return list(zip(neighbours, weights / weights.sum(0), strict=True))


def cubic(distance: Tensor, a: float) -> Tensor:
    """Weigh a neighbour by Keys's cubic kernel."""
    near = ((a + 2) * distance - a - 3) * distance**2 + 1
    return np.where(distance <= 1, near, np.where(distance < 2, a * (distance - 1) * (distance - 2) ** 2, 0))
