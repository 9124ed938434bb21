"""Summarise a float tensor that has failed: the spread of its errors, its worst elements, and any change of class."""

import math
from collections.abc import Iterable
from itertools import islice

import numpy as np

from modeltests.accuracy.comparing.elementwise import CHUNK, MOST_SHOWN, Tensor, errors, flat
from modeltests.accuracy.comparing.methods import class_axis, vectors
from modeltests.results.records import HISTOGRAM_EDGES, Element, ErrorSummary
from modeltests.results.tolerances import Tolerance

_MOST_PIECES = 256  # the histogram of a larger tensor is of pieces spread evenly over it


def summarise_errors(
    expected: Tensor, actual: Tensor, tolerance: Tolerance, worst_pieces: Iterable[int]
) -> ErrorSummary:
    """Make a histogram of the errors, and list the worst elements of the pieces that start at `worst_pieces`."""
    want, got = flat(expected), flat(actual)

    def shares(start: int) -> Tensor:
        return errors(want[start : start + CHUNK], got[start : start + CHUNK], tolerance)[1]

    histogram, worst = np.zeros(len(HISTOGRAM_EDGES) + 1, int), list[tuple[float, int]]()
    for start in range(0, want.size, CHUNK * math.ceil(want.size / CHUNK / _MOST_PIECES)):
        histogram += np.bincount(np.searchsorted(HISTOGRAM_EDGES, shares(start)), minlength=histogram.size)
    for start in worst_pieces:
        used = shares(start)
        worst += [(-float(used[index]), start + int(index)) for index in np.argsort(-used, kind="stable")[:MOST_SHOWN]]
    elements = [
        Element(index, f"{float(want[index]):g}", f"{float(got[index]):g}", -used if used > -np.inf else None)
        for used, index in sorted(worst)[:MOST_SHOWN]
        if used < -1
    ]
    return ErrorSummary(list(expected.shape), histogram.tolist(), elements, changes_class(expected, actual, tolerance))


def changes_class(expected: Tensor, actual: Tensor, tolerance: Tolerance) -> bool:
    """Say whether a row has a new winner that did not tie with the old, or a lone probability has crossed one half."""
    if expected.dtype.kind == "c":
        return False
    if class_axis(expected.shape, tolerance) is None:
        want, got = flat(expected)[:CHUNK].astype(np.float64), flat(actual)[:CHUNK].astype(np.float64)
        crossed = ((want > 0.5) != (got > 0.5)) & (errors(want, np.full_like(want, 0.5), tolerance)[1] > 1)
        return bool(((want >= 0) & (want <= 1)).all() and crossed.any())
    for _, want, got in islice(vectors(expected, actual, tolerance), _MOST_PIECES):
        winners = np.take_along_axis(want, got.argmax(axis=1)[:, None], 1)[:, 0]
        if (errors(want.max(axis=1), winners, tolerance)[1] > 1).any():
            return True
    return False
