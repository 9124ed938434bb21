"""Keep the errors of an output's emulated runs, in memory that does not grow with the output."""

from collections.abc import Iterator

import numpy as np

from modeltests.accuracy.calibration.bounds import KNEES, error_of
from modeltests.accuracy.comparing.elementwise import CHUNK, Tensor, pieces
from modeltests.accuracy.comparing.fills import fills_among_values

SAMPLE = 1 << 20  # elements


class Errors:
    """The errors of one output in each draw. Of a large one, only a sample and each draw's worst elements are kept."""

    def __init__(self, exact: Tensor) -> None:
        """Take the output with no rounding, as one row."""
        self._exact, self._fills = exact, fills_among_values(exact)
        self._sampled = exact.size > SAMPLE
        self._sample = np.random.RandomState(0).randint(exact.size, size=SAMPLE) if self._sampled else slice(None)
        self._worst: list[tuple[Tensor, Tensor]] = []  # indices, with their errors
        self.draws: list[Tensor] = []  # the errors of the sample

    def add(self, row: Tensor) -> None:
        """Keep the errors of one draw."""
        self.draws.append(error_of(self._exact[self._sample], row[self._sample]))
        self._worst.append(self._worst_of(row))

    def side_by_side(self, stored: Tensor | None) -> tuple[Tensor, list[Tensor], Tensor | None]:
        """Return the elements that are kept, their errors in each draw, and their distance from the stored output."""
        if not self._sampled:
            return self._exact, self.draws, None if stored is None else error_of(self._exact, stored)
        worst = [*self._worst, *([] if stored is None else [self._worst_of(stored)])]
        extremes = np.unique(np.concatenate([indices for indices, _ in worst]))
        draws = []
        for sampled, (indices, errors) in zip(self.draws, self._worst, strict=True):
            own = np.zeros(extremes.size, sampled.dtype)
            own[extremes.searchsorted(indices)] = errors
            draws.append(np.concatenate([sampled, own]))
        kept = np.concatenate([np.asarray(self._sample), extremes])
        return self._exact[kept], draws, None if stored is None else error_of(self._exact[kept], stored[kept])

    def _worst_of(self, row: Tensor) -> tuple[Tensor, Tensor]:
        """Find the largest element, and those that would strain an absolute band or any relative one most."""
        if not self._sampled:
            return np.zeros(0, int), np.zeros(0)
        largest, place = max((size.max(), start + int(size.argmax())) for start, size in self._sizes())
        knees = np.maximum(np.float32(largest) * np.array([1e3, *KNEES], np.float32), np.finfo(np.float32).tiny)
        strains, indices = np.zeros(len(knees)), np.full(len(knees), place)
        for (start, size), (_, want, got) in zip(self._sizes(), pieces(self._exact, row), strict=True):
            with np.errstate(over="ignore"):
                strain = self._without_fills(start, error_of(want, got)) / (size + knees[:, None])
            worse = strain.max(axis=1) > strains
            strains[worse], indices[worse] = strain.max(axis=1)[worse], start + strain.argmax(axis=1)[worse]
        indices = np.append(indices, place)
        return indices, error_of(self._exact[indices], row[indices])

    def _sizes(self) -> Iterator[tuple[int, Tensor]]:
        for start, piece, _ in pieces(self._exact, self._exact):
            yield start, self._without_fills(start, error_of(piece, np.zeros((), piece.dtype)))

    def _without_fills(self, start: int, piece: Tensor) -> Tensor:
        return piece if self._fills is None else np.where(self._fills[start : start + CHUNK], 0, piece)
