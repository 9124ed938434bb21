"""Near ties in integer outputs: the elements that rounding can change, and what it can change them to."""

import base64
import math
import zlib
from collections.abc import Sequence

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.results.calibration import Bound, Ties


def find_ties(exact: Tensor, draws: Sequence[Tensor]) -> Bound:
    """Bound an integer or boolean output by what these draws, of the same shape, gave."""
    seen = np.stack([each.reshape(-1) for each in (exact, *draws)])
    indices = np.flatnonzero((seen != seen[0]).any(axis=0))
    largest = float(np.abs(exact, dtype=np.float64).max(initial=0))
    if not indices.size:
        return Bound(largest=largest)
    seen = seen[:, indices].astype(np.int64)
    places, error = _pack(np.diff(indices, prepend=0)), np.abs(seen[1:] - seen[0].astype(np.float64))
    if exact.itemsize == 1:  # most likely a quantised value, which may stop anywhere on the way
        ties = Ties(indices.size, places, reach=int(error.max()))
    else:  # neighbours share their values, since tied places in a ranking can take any order
        pairs = np.stack([np.broadcast_to(_runs(indices), seen.shape).reshape(-1), seen.reshape(-1)], axis=1)
        ties = Ties(indices.size, places, _pack(np.unique(pairs, axis=0)))
    rms_error, weak = math.sqrt(np.square(error).sum() / len(draws) / exact.size), 2 * indices.size > exact.size
    return Bound([], rms_error, float(error.max()), largest, ties=ties, weak=weak and exact.itemsize > 1)


def without_ties(expected: Tensor, actual: Tensor, ties: Ties) -> tuple[Tensor, int]:
    """Return `actual` with the expected value wherever a near tie explains the difference, and how many those are."""
    indices, result = np.cumsum(_unpack(ties.indices)), actual.reshape(-1).copy()
    if indices[-1] >= result.size:
        return actual, 0
    want, got = expected.reshape(-1)[indices].astype(np.int64), result[indices].astype(np.int64)
    tied = np.flatnonzero(want != got)
    if ties.reach:
        tied = tied[np.abs(want - got)[tied] <= ties.reach]
    elif tied.size:
        seen, runs = set(map(tuple, _unpack(ties.values).reshape(-1, 2).tolist())), _runs(indices)
        tied = tied[[{(runs[place], want[place]), (runs[place], got[place])} <= seen for place in tied]]
    result[indices[tied]] = expected.reshape(-1)[indices[tied]]
    return result.reshape(actual.shape), tied.size


def _runs(indices: Tensor) -> Tensor:
    """Give each index the number of the run of neighbours that it is in."""
    return np.cumsum(np.diff(indices, prepend=indices[0]) > 1)


def _pack(numbers: Tensor) -> str:
    return base64.b64encode(zlib.compress(numbers.astype("<i8").tobytes())).decode()


def _unpack(text: str) -> Tensor:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8")
