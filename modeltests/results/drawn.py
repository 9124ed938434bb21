"""What was drawn for a case that has no test data."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Drawn:
    """The drawn inputs of a case."""

    data_sets: dict[str, dict[str, str]]  # for each data set and input: its type, its shape and its kind of values
    notes: list[str] = field(default_factory=list)  # on draws that were replaced or left out
    dims: dict[str, int] = field(default_factory=dict)  # those of --dim that the model has
    timed_shapes: str | None = None  # a hash of the first data set's shapes, unless they are the plain defaults


def in_words(described: Mapping[str, str]) -> str:
    """Describe the inputs of one data set in a line. Inputs that are alike are named once."""
    alike = defaultdict(list)
    for name, text in described.items():
        alike[text].append(name)
    names = (
        (" and ".join(each) if len(each) < 3 else f"{each[0]} and {len(each) - 1} more") for each in alike.values()
    )
    return "; ".join(f"{name}: {text}" for name, text in zip(names, alike, strict=True)) or "no inputs"
