"""Operators that pick boxes, or read an image between its pixels."""

import itertools
import math
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import Call, NoOpinion, Readings, defines, wide
from modeltests.accuracy.reference.operators.reductions import refuse_nan
from modeltests.accuracy.reference.operators.resize import cubic

_FAR = 1e6  # in half-widths of an image
_CLOSE = 1e-6  # an overlap this near to its threshold is decided by rounding


@defines("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Any:
    """List the batch, class and number of each box that is kept. A score at the threshold may count or not."""
    refuse_nan(scores)
    first, second = np.split(wide(boxes), 2, -1)
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = np.minimum(first, second), np.maximum(first, second)
    count, limit = (0 if each is None else each.item() for each in (most, overlap))

    def selected(allowed: Tensor) -> Tensor:
        rows = [
            (batch, kind, box)
            for batch, kind in np.ndindex(scores.shape[:2])
            for box in _kept(low[batch], high[batch], scores[batch, kind], allowed[batch, kind], count, limit)
        ]
        return np.array(rows, np.int64).reshape(-1, 3)

    least = -np.inf if threshold is None else threshold.item()
    usual = selected(scores > least)
    return Readings(usual, selected(scores >= least)) if (scores == least).any() else usual


def _kept(low: Tensor, high: Tensor, scores: Tensor, allowed: Tensor, most: int, limit: float) -> list[int]:
    left, areas, kept = np.flatnonzero(allowed), (high - low).prod(1), list[int]()
    left = left[np.argsort(-scores[left], kind="stable")]
    while left.size and len(kept) < most:
        best, left = left[0], left[1:]
        shared = (np.minimum(high[best], high[left]) - np.maximum(low[best], low[left])).clip(0).prod(1)
        excess = np.where(shared > 0, shared / (areas[best] + areas[left] - shared), 0) - limit
        if left.size and scores[left[0]] == scores[best]:
            raise NoOpinion("the order of equal scores is unspecified")
        if ((excess != 0) & (np.abs(excess) < _CLOSE)).any():
            raise NoOpinion("rounding decides whether two boxes overlap too much")
        kept.append(best)
        left = left[excess <= 0]
    return kept


@defines("RoiAlign")
def roi_align(
    x: Tensor,
    regions: Tensor,
    images: Tensor,
    *,
    call: Call,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    """Average bilinear samples in each cell of each region."""
    if mode != "avg":
        raise NoOpinion("the maximum may be taken before or after interpolation")
    shifted = call.opset >= 16 and coordinate_transformation_mode == "half_pixel"
    corners = regions * np.float32(spatial_scale) - np.float32(0.5 if shifted else 0)
    extents = corners[:, 2:] - corners[:, :2]
    y = np.empty((len(regions), x.shape[1], output_height, output_width), x.dtype)
    for number, (width, height) in enumerate(extents if shifted else np.maximum(extents, 1)):
        down = _cell_weights(corners[number, 1], height, output_height, sampling_ratio, x.shape[2])
        across = _cell_weights(corners[number, 0], width, output_width, sampling_ratio, x.shape[3])
        rows, columns = down.any(0), across.any(0)
        y[number] = down[:, rows] @ wide(x[images[number]][:, rows][..., columns]) @ across[:, columns].T
    return y


def _cell_weights(start: Any, extent: Any, cells: int, samples: int, size: int) -> Any:
    """Give each pixel's share in each cell along one axis."""
    samples = samples or max(0, math.ceil(extent / np.float32(cells)))
    places = float(start) + (np.arange(cells * samples)[:, None] + 0.5) * float(extent) / (cells * samples)
    weights = np.maximum(1 - np.abs(places.clip(0, size - 1) - np.arange(size)), 0) * (places >= -1) * (places <= size)
    return weights.reshape(cells, samples, size).sum(1) / max(samples, 1)


@defines("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Any:
    """Read each image at the places of its grid, which run from -1 to 1."""
    farthest = np.abs(grid).max(initial=0)
    if not farthest < _FAR:
        raise NoOpinion("a place out of all range has no defined pixel")
    if x.dtype.kind in "iub" and mode != "nearest":
        raise NoOpinion("the rounding of interpolated integers is unspecified")
    if "cubic" in mode and padding_mode == "border" and farthest > 1:
        raise NoOpinion("a cubic sample beyond the border may clamp its place or its pixels")
    taps = []
    for size, share in zip(x.shape[2:], np.moveaxis(grid, -1, 0)[::-1], strict=True):
        places = (share + 1) / 2 * (size - 1) if align_corners else ((share + 1) * size - 1) / 2
        taps.append([_padded(at, w, size, padding_mode, align_corners) for at, w in _neighbours(wide(places), mode)])
    images, y = np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 2)), np.zeros((*grid.shape[:-1], x.shape[1]))
    for corner in itertools.product(*taps):
        pixels, weights = zip(*corner, strict=True)
        y += np.moveaxis(x, 1, -1)[(images, *pixels)] * np.prod(weights, 0)[..., None]
    return np.moveaxis(y, -1, 1).astype(x.dtype)


def _neighbours(places: Tensor, mode: str) -> list[tuple[Tensor, Tensor]]:
    if mode == "nearest":
        return [(np.rint(places), np.ones_like(places))]
    below = np.floor(places)
    if "cubic" in mode:
        return [(below + step, cubic(np.abs(below + step - places), -0.75)) for step in range(-1, 3)]
    return [(below, below + 1 - places), (below + 1, places - below)]


def _padded(pixels: Tensor, weights: Tensor, size: int, mode: str, align_corners: int) -> tuple[Tensor, Tensor]:
    """Bring pixels that lie outside an axis back into it."""
    if mode == "reflection":
        period = max(2 * (size - align_corners), 1)
        pixels = np.minimum(pixels % period, period - 1 + align_corners - pixels % period)
    inside = pixels.clip(0, size - 1)
    return inside.astype(np.intp), weights * (inside == pixels) if mode == "zeros" else weights
