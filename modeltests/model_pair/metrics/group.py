"""A group of metrics that read the same kind of output, and the samples that it is given."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.model_pair.metrics.tallies import Tally

Stacks = Mapping[str, Tensor]  # by the base's name for each output, with the samples along a new first axis
MOST_ERROR = 1000.0  # stands for the relative error of an output that is ruined
_BASE_MASK = 1e30  # a value beyond this only rules a class out, as an infinity does

_Tally = TypeVar("_Tally", bound=Tally)


@dataclass
class Scores:
    """How the samples of one stack compare."""

    usable: Tensor  # whether the base gave no NaN; the others count for no metric
    errors: Tensor  # the norm of the difference over that of the base, in the worst output
    ruined: dict[int, str] = field(default_factory=dict)  # how the candidate's output is no answer at all
    changed: dict[int, str] = field(default_factory=dict)  # how its classes or its detections differ
    # At each position of a decoder's window: whether the top token changed, and the divergence
    tokens: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)

    @property
    def sound(self) -> Tensor:
        """Whether each sample is not ruined."""
        sound = np.ones(len(self.usable), bool)
        sound[list(self.ruined)] = False
        return sound


class MetricGroup:
    """A subclass offers its metrics in `__init__`, if the first sample suits them, and counts samples in `add`."""

    def __init__(self) -> None:
        self.tallies: dict[str, Tally] = {}
        self.meanings: dict[str, str] = {}
        self.covers: dict[str, Collection[str]] = {}  # the outputs of the new model that each metric judges
        self.lacking: dict[str, str] = {}  # why each other metric cannot be computed

    def offer(self, name: str, tally: _Tally, meaning: str, outputs: Collection[str]) -> _Tally:
        """Report this metric, and return its tally."""
        self.tallies[name] = tally
        self.meanings[name] = meaning
        self.covers[name] = outputs
        return tally

    def add(self, base: Stacks, new: Stacks, labels: Tensor | None, scores: Scores) -> None:
        """Count the usable samples of a stack, and note in `scores` how they differ."""
        raise NotImplementedError


def is_discrete(value: Tensor) -> bool:
    """Say whether values are names or numbers of things. Narrow integers are more often quantised scores or pixels."""
    return value.dtype.kind in "bOU" or (value.dtype.kind in "iu" and value.itemsize >= 4)


def is_mask(values: Tensor) -> Tensor:
    """Mark the base's values that only rule a class out."""
    return np.asarray(np.isinf(values) if values.itemsize < 4 else np.abs(values) >= _BASE_MASK)


def worst_of(outputs: Collection[str]) -> str:
    """Name the outputs that a metric reads, for its meaning."""
    names = ", ".join(f"'{name}'" for name in outputs)
    return f"the worst of {names}" if len(outputs) > 1 else names
