"""What a metric may not see: an output that it leaves out, and samples on which any model would meet its limit."""

from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.results.tolerances import Tolerance

_MOST_KEPT = 100_000  # hashes or classes, so that memory stays bounded
_PHRASE = 8  # tokens


class Difference:
    """Whether two models differ in one output by more than its tolerance."""

    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance, self._excess, self._peak = tolerance, 0.0, 0.0

    def add(self, base: Tensor, new: Tensor) -> None:
        """Count values of the same shape."""
        if self._excess > self._tolerance.atol:  # no later value can take that back
            return
        if "f" not in (base.dtype.kind, new.dtype.kind):
            if (base != new).any():
                self._excess = np.inf
            return
        size = np.abs(base := base.astype(np.float64))
        self._excess = max(self._excess, float((np.abs(new - base) - self._tolerance.rtol * size).max(initial=0)))
        self._peak = max(self._peak, float(size.max(initial=0)))

    @property
    def found(self) -> bool:
        """Whether they differ. `atol` shrinks with an output that stays below 1, or it would hide all of a tiny one."""
        return self._excess > self._tolerance.atol * min(1, self._peak)


class Guess:
    """How often a model that ignores its input would be right, if it always gave the commonest classes."""

    def __init__(self) -> None:
        self._weights: Counter[object] = Counter()
        self._count = 0

    def add(self, classes: Tensor) -> None:
        """Count samples, each with a row of classes."""
        values, counts = np.unique(classes, return_counts=True)
        self._weights.update(dict(zip(values.tolist(), (counts / classes.shape[1]).tolist(), strict=True)))
        self._count += len(classes)
        if len(self._weights) > _MOST_KEPT:
            self._weights = Counter(dict(self._weights.most_common(_MOST_KEPT // 2)))

    def share(self, k: int = 1) -> float:
        """Give the share of the `k` commonest classes."""
        return sum(weight for _, weight in self._weights.most_common(k)) / max(1, self._count)


class Distinct:
    """Counts the samples that repeat no earlier one. Only the first so many are remembered."""

    def __init__(self) -> None:
        self._hashes: set[bytes] = set()
        self.count = 0

    def add(self, arrays: Iterable[Tensor]) -> bool:
        """Count one sample, and say whether it is new."""
        digest = blake2b(digest_size=8)
        for array in arrays:
            digest.update(repr(array.shape).encode())
            plain = array + 0 if array.dtype.kind == "f" else array  # adding turns -0.0 into 0.0
            digest.update(repr(plain.tolist()).encode() if plain.dtype.kind in "OSU" else plain.tobytes())
        if (key := digest.digest()) in self._hashes:
            return False
        self.count += 1
        if len(self._hashes) < _MOST_KEPT:
            self._hashes.add(key)
        return True


class DistinctWindows(Distinct):
    """Counts the windows of tokens whose phrases are mostly new. A repeated line starts at another place in each."""

    def __init__(self) -> None:
        super().__init__()
        self._phrases: set[int] = set()

    def add(self, arrays: Iterable[Tensor]) -> bool:
        """Count one window, and say whether it is new."""
        (tokens,) = (array.ravel().tolist() for array in arrays)
        starts = range(max(1, len(tokens) - _PHRASE + 1))
        fresh = {hash(tuple(tokens[start : start + _PHRASE])) for start in starts} - self._phrases
        if len(self._phrases) < _MOST_KEPT:
            self._phrases |= fresh
        is_new = not self.count or 2 * len(fresh) > len(starts)
        self.count += is_new
        return is_new
