"""A closer look at a float tensor that has failed: the spread of its errors, its worst elements, and its class."""

import numpy as np

from modeltests.accuracy.elementwise import Tensor, errors, flat, pieces
from modeltests.accuracy.lenient import vectors
from modeltests.results.records import HISTOGRAM_EDGES, Element, Portrait
from modeltests.results.tolerances import Tolerance

_MOST_ELEMENTS = 8


def portray(expected: Tensor, actual: Tensor, tolerance: Tolerance) -> Portrait:
    above, worst = np.zeros(len(HISTOGRAM_EDGES), int), list[tuple[float, int]]()
    want_all, got_all = flat(expected), flat(actual)
    with np.errstate(all="ignore"):
        for start, want, got in pieces(want_all, got_all):
            used = _shares(want, got, tolerance)
            above += [np.count_nonzero(used > edge) for edge in HISTOGRAM_EDGES]
            bar = worst[-1][0] if len(worst) == _MOST_ELEMENTS else 1.0
            if (found := np.flatnonzero(used > bar)).size:
                found = found[np.argsort(-used[found], kind="stable")[:_MOST_ELEMENTS]]
                worst += [(float(used[index]), start + int(index)) for index in found]
                worst = sorted(worst, key=lambda each: (-each[0], each[1]))[:_MOST_ELEMENTS]
    counts = [want_all.size, *above.tolist(), 0]
    elements = [
        Element(index, f"{float(want_all[index]):g}", f"{float(got_all[index]):g}", used if used < np.inf else None)
        for used, index in worst
    ]
    return Portrait(
        list(expected.shape), (-np.diff(counts)).tolist(), elements, _changes_class(expected, actual, tolerance)
    )


def _shares(want: Tensor, got: Tensor, tolerance: Tolerance) -> Tensor:
    if want.dtype == np.float32:  # good enough for a picture, and three times as fast
        used = np.abs(want - got) / (tolerance.atol + tolerance.rtol * np.abs(want))
        if np.isfinite(used.max()):
            return np.asarray(used)
    return errors(want, got, tolerance)[1]


def _changes_class(expected: Tensor, actual: Tensor, tolerance: Tolerance) -> bool:
    """For what is shaped like class scores: whether a row's winner is another, which did not tie with it."""
    if not 1 <= np.squeeze(expected).ndim <= 2 or expected.dtype.kind == "c" or expected.size > 1 << 24:
        return False
    for _, want, got in vectors(expected, actual):
        winners = np.take_along_axis(want, got.argmax(axis=1)[:, None], 1)[:, 0]
        if (errors(want.max(axis=1), winners, tolerance)[1] > 1).any():
            return True
    return False
