"""Read samples more than once, and split them into those that choose a repair and those that judge it."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from modeltests.model_pair.metrics.counters import Distinct
from modeltests.model_pair.samples import batches
from modeltests.model_pair.samples.batches import Batch
from modeltests.model_pair.samples.sources import Named, Source
from modeltests.suites.data.npz import LABELS

_NAMES = ""  # the key of the samples' names in a file, which no input can have
_AT_A_TIME = 8


class Replay(Source):
    """Samples that have been checked against the model before."""

    def __init__(self, place: str, samples: Iterable[Named]) -> None:
        self.place, self.notes, self._samples = place, [], iter(samples)

    def take(self, most: int) -> tuple[list[str], Batch]:
        """Stack the next samples."""
        taken = list(islice(self._samples, most))
        return [name for name, _ in taken], stacked([values for _, values in taken])


class Recording(Source):
    """Passes on samples that can be taken only once, and keeps them in a folder."""

    def __init__(self, source: Source, folder: Path) -> None:
        self.place, self.notes = source.place, source.notes
        self._source, self._folder, self._files = source, folder, 0

    def take(self, most: int) -> tuple[list[str], Batch]:
        """Take the next samples, and write them."""
        names, samples = self._source.take(most)
        if names:
            save(self._folder / f"taken-{self._files}", names, samples)
            self._files += 1
        return names, samples

    def again(self) -> Source:
        """Give the samples that were taken."""
        return Replay(self.place, load(self._folder / f"taken-{number}" for number in range(self._files)))


def stacked(samples: Sequence[Mapping[str, Any]]) -> Batch:
    """Make a batch of single samples."""
    return {key: batches.column([each[key] for each in samples]) for key in samples[0]} if samples else {}


def save(path: Path, names: list[str], samples: Batch) -> None:
    """Write a batch with its names."""
    batches.write(path, samples | {_NAMES: np.array(names)})


def load(paths: Iterable[Path]) -> Iterator[Named]:
    """Yield the samples of files that `save` wrote."""
    for batch in map(batches.read, paths):
        for index, name in enumerate(batch.pop(_NAMES)):
            yield str(name), batches.sample(batch, index)


def _distinct(source: Source) -> Iterator[Named]:
    """Yield each sample that repeats no earlier one, since a copy of one that chose a repair must not judge it."""
    seen = Distinct()
    while (taken := source.take(_AT_A_TIME))[0]:
        for index, name in enumerate(taken[0]):
            values = batches.sample(taken[1], index)
            if seen.add(value for key, value in values.items() if key != LABELS):
                yield name, values


def set_aside(source: Source, numbers: list[int], folder: Path) -> Iterator[Named]:
    """Give the distinct samples with these numbers, in this order. They wait in the folder."""
    wanted = set(numbers)
    for number, (name, values) in enumerate(_distinct(source)):
        if number in wanted:
            save(folder / f"aside-{number}", [name], stacked([values]))
    return load(folder / f"aside-{number}" for number in numbers)


def all_but(source: Source, numbers: Container[int]) -> Source:
    """Give the distinct samples that have other numbers."""
    rest = Replay(source.place, (each for number, each in enumerate(_distinct(source)) if number not in numbers))
    rest.notes = source.notes
    return rest
