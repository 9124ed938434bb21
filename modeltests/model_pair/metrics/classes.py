"""Read one output of a model as the classes that it picks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.comparing.methods import class_axis
from modeltests.results.tolerances import Tolerance, Tolerances

_OF_CLASSES = re.compile("label|class|logit|prob|score|pred", re.IGNORECASE)
_OF_FEATURES = re.compile("feat|embed|hidden|pool", re.IGNORECASE)


@dataclass(frozen=True)
class Classes:
    """An output with a score for each class, or with the class itself. Its methods take a stack of samples."""

    output: str
    axis: int | None  # of the scores in one sample; None if the output is the class
    count: int = 0  # of the classes, if they have scores

    def picked(self, stack: Tensor) -> Tensor:
        """Give the top class of each row of each sample."""
        return (stack if self.axis is None else stack.argmax(self.axis + 1)).reshape(len(stack), -1)

    def places(self, stack: Tensor, classes: Tensor) -> Tensor:
        """Give the place of each row's class among its scores, from 0. A tie goes to the lower class, as in argmax."""
        assert self.axis is not None
        scores = np.moveaxis(stack, self.axis + 1, -1).reshape(*classes.shape, stack.shape[self.axis + 1])
        own = np.take_along_axis(scores, classes[..., None], -1)
        ahead = (scores > own) | ((scores == own) & (np.arange(scores.shape[-1]) < classes[..., None]))
        return np.asarray(ahead.sum(axis=-1))

    def misfit(self, labels: Tensor, picked: Tensor) -> str:
        """Say why these labels cannot be the right classes, if they cannot."""
        if labels.size != picked.size:
            found = f"a sample has {labels[0].size} labels, and '{self.output}' picks {picked[0].size}"
            return f"{found}. Store the number of the class, not a one-hot vector"
        if (labels.dtype.kind in "OU") != (picked.dtype.kind in "OU"):
            return f"the labels are {labels.dtype}, and '{self.output}' picks {picked.dtype}. Store the same kind"
        if self.axis is not None and (wrong := labels[(labels % 1 != 0) | (labels < 0) | (labels >= self.count)]).size:
            return f"the label {wrong[0]} is none of the classes of '{self.output}'. Use 0 to {self.count - 1}"
        return ""


def is_discrete(value: Tensor) -> bool:
    """Say whether values are names or numbers of things. Narrow integers are more often quantised scores or pixels."""
    return value.dtype.kind in "bOU" or (value.dtype.kind in "iu" and value.itemsize >= 4)


def find_classes(outputs: Mapping[str, Tensor], tolerances: Tolerances) -> Classes | None:
    """Choose the output that holds a sample's classes: by a rule for top-k, else by its name, else the first."""

    def rank(name: str) -> tuple[bool, bool, bool]:
        return tolerances.of(name).compare != "top-k", bool(_OF_FEATURES.search(name)), not _OF_CLASSES.search(name)

    for name in sorted(outputs, key=rank):
        value, rule = outputs[name], tolerances.of(name)
        if is_discrete(value):
            return Classes(name, None)
        if (axis := _axis(value.shape, rule)) is not None:
            return Classes(name, axis, value.shape[axis])
    return None


def _axis(shape: tuple[int, ...], rule: Tolerance) -> int | None:
    is_grey_image = len(shape) == 4 and shape[1] == 1 and shape[2] > 1 and rule.axis is None
    return None if is_grey_image else class_axis(shape, rule)
