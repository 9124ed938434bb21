"""What is asked of two models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

Values = dict[str, Any]
Compared = tuple[str, Values, Values, Values]  # a sample's name, the base's outputs, the candidate's, and the sample


class OwnMetrics(NamedTuple):
    """A caller's metrics."""

    names: Sequence[str] = ()
    score: Callable[[list[Compared]], list[list[float]]] = lambda _: []  # gives each metric's value for each sample


@dataclass(frozen=True)
class Question:
    """Two models, and what is asked of them."""

    models: tuple[Path, Path]
    samples: Path | Callable[[int], list[Mapping[str, Any]]] | None  # a function gives at most so many more
    require: Sequence[str]
    own: OwnMetrics = field(default_factory=OwnMetrics)
