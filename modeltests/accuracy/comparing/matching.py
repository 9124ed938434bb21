"""Pair rows off, as many as can be, without trying each against all the others."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor, errors, flat, is_float
from modeltests.results.tolerances import Tolerance

_FIRST_BLOCK, _LARGEST_BLOCK = 8, 2048  # how many candidates are tried at once


@dataclass(frozen=True)
class Candidates:
    """Where a row's partner may be: in `order[starts[row] : stops[row]]`, of which the earlier are preferred."""

    order: Tensor
    starts: Tensor
    stops: Tensor
    fitting: Callable[[int, Tensor], Tensor]  # those of some candidates that fit a row, in the same order
    content: Callable[[int], Hashable]  # rows with equal content, such as padding, share one search


def pair_off(rows: Iterable[int], candidates: Candidates, settled: Mapping[int, int] | None = None) -> dict[int, int]:
    """Give as many rows as possible a candidate of their own. An earlier row never loses out to a later one.

    The rows of `settled` start with that partner, and count as the earliest.
    """
    search = _Search(candidates)
    for row, other in (settled or {}).items():
        search.give(row, int(search.places[other]))
    for row in rows:
        if row not in search.place_of:
            search.find_a_place(row)
    return {row: int(candidates.order[place]) for row, place in search.place_of.items()}


def agreeing(want: Tensor, got: Tensor, tolerance: Tolerance) -> Tensor:
    """Tell for each row of `got` whether it agrees with `want`, which is one row or as many."""
    want = np.broadcast_to(want, got.shape)
    same = errors(flat(want), flat(got), tolerance)[1] <= 1 if is_float(got.dtype) else want == got
    return np.asarray(same.reshape(len(got), -1).all(axis=1)) if got.size else np.ones(len(got), bool)


class _Search:
    """A search for a maximum matching by augmenting paths. A place is an index into the candidates' order."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates, self.places = candidates, np.argsort(candidates.order)
        self.place_of: dict[int, int] = {}
        self._holder: dict[int, int] = {}
        self._free = np.ones(len(self.places), bool)
        self._movable = ~self._free  # taken, and not yet reached by this search or by one that failed
        self._free_fits: dict[Hashable, Iterator[int]] = {}
        self._stuck: set[Hashable] = set()

    def give(self, row: int, place: int) -> None:
        self.place_of[row], self._holder[place] = place, row
        self._free[place], self._movable[place] = False, True

    def find_a_place(self, row: int) -> None:
        """Move other rows aside if need be. What a failed search reached can never help, so it stays closed."""
        reached_from: dict[int, int] = {}
        asked: set[Hashable] = set()
        for seeker in self._seekers(row, reached_from, asked):
            if (place := self._free_place(seeker)) is not None:
                self._movable[list(reached_from)] = True
                while seeker != row:  # each row on the path moves over by one
                    given_up = self.place_of[seeker]
                    self.give(seeker, place)
                    seeker, place = reached_from[given_up], given_up
                self.give(row, place)
                return
        self._stuck |= asked

    def _seekers(self, row: int, reached_from: dict[int, int], asked: set[Hashable]) -> Iterator[int]:
        """Yield the row, then the rows whose places would do for it, and so on."""
        yield row
        waiting = deque([row])
        while waiting:
            content = self._candidates.content(seeker := waiting.popleft())
            if content in asked or content in self._stuck:
                continue
            asked.add(content)
            for place in self._fits(seeker, self._movable):
                reached_from[place], self._movable[place] = seeker, False
                waiting.append(self._holder[place])
                yield self._holder[place]

    def _free_place(self, row: int) -> int | None:
        if (content := self._candidates.content(row)) not in self._free_fits:
            self._free_fits[content] = self._fits(row, self._free)
        return next((place for place in self._free_fits[content] if self._free[place]), None)

    def _fits(self, row: int, allowed: Tensor) -> Iterator[int]:
        """Yield the allowed places that fit a row, trying no more of them than are asked for."""
        start, stop, size = int(self._candidates.starts[row]), int(self._candidates.stops[row]), _FIRST_BLOCK
        while start < stop and allowed[start := start + int(allowed[start:stop].argmax())]:
            block = start + np.flatnonzero(allowed[start : min(stop, start + size)])
            yield from self.places[self._candidates.fitting(row, self._candidates.order[block])].tolist()
            start, size = start + size, min(8 * size, _LARGEST_BLOCK)
