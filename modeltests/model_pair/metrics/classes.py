"""Metrics of the classes that a model picks: `topK_agreement`, and `accuracy` and its kin."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.comparing.methods import class_axis
from modeltests.common.errors import CaseError
from modeltests.model_pair.metrics.counters import Guess
from modeltests.model_pair.metrics.group import MetricGroup, Scores, Stacks, is_discrete
from modeltests.model_pair.metrics.requirements import NEED_LABELS, TOP_K
from modeltests.model_pair.metrics.tallies import PairedRatio, Share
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


class ClassMetrics(MetricGroup):
    """For the output that holds a sample's classes, if there is one."""

    def __init__(
        self,
        classes: Classes | None,
        base: Stacks,
        labels: Tensor | None,
        required: Collection[str],
        *,
        named: bool,
        windows: bool,
    ) -> None:
        """Take a stack of one sample. With `named`, a sample's changed class is put into words."""
        super().__init__()
        self._classes, self._named, self._windows = classes, named, windows
        self._top: dict[int, Share] = {}
        self.picks, self.labels = Guess(), Guess()  # of the base's classes, and of the right ones
        ks = sorted({1, 5, *(int(found[1]) for name in required if (found := TOP_K.fullmatch(name)))})
        if not classes:
            why = "no output holds classes or their scores. Require cosine or psnr"
            self.lacking = dict.fromkeys([*(f"top{k}_agreement" for k in ks), *NEED_LABELS], why)
            return
        for k in ks:
            self._offer_top(k, classes)
        if labels is None:
            self.lacking |= dict.fromkeys(NEED_LABELS, "the samples have no 'labels'. Add the right class of each")
        elif why := classes.misfit(labels, classes.picked(base[classes.output])):
            self.lacking |= dict.fromkeys(NEED_LABELS, why)
        else:
            self._offer_accuracy([classes.output])

    def _offer_top(self, k: int, classes: Classes) -> None:
        name = f"top{k}_agreement"
        if k == 1 or k < classes.count:
            where = "the new model's first" if k == 1 else f"in the new model's top {k}"
            meaning = f"how often the base's class is {where}, in '{classes.output}'"
            self._top[k] = self.offer(name, Share(windows=self._windows), meaning, [classes.output])
        else:
            self.lacking[name] = f"'{classes.output}' has scores for only {classes.count} classes. Use a smaller k"

    def _offer_accuracy(self, judged: list[str]) -> None:
        new, base = Share(windows=self._windows), Share(windows=self._windows)
        self._accuracy = self.offer("accuracy", new, "how often the new model picks the label", judged)
        self._base_accuracy = self.offer("base_accuracy", base, "how often the base does", [])
        meaning = "the new model's accuracy over the base's"
        self._relative = self.offer("relative_accuracy", PairedRatio(base), meaning, judged)

    def add(self, base: Stacks, new: Stacks, labels: Tensor | None, scores: Scores) -> None:
        """Count the classes that each model picks. Raises CaseError for labels that do not fit."""
        classes = self._classes
        if not classes or not base[classes.output].size:
            return
        usable, sound = scores.usable, scores.sound[:, None]
        want, got = classes.picked(base[classes.output]), classes.picked(new[classes.output])
        self.picks.add(want[usable])
        places = classes.places(new[classes.output], want) if len(self._top) > 1 else want != got
        for k, tally in self._top.items():
            tally.add(((places < k) & sound).mean(axis=1)[usable], want.shape[1])
        right = None
        if "accuracy" in self.tallies:
            assert labels is not None
            if why := classes.misfit(labels, want):
                raise CaseError(f"{why}.")
            right = labels.reshape(want.shape)
            before, after = (want == right)[usable], ((got == right) & sound)[usable]
            self.labels.add(right[usable])
            self._base_accuracy.add(before.mean(axis=1), want.shape[1])
            self._accuracy.add(after.mean(axis=1), want.shape[1])
            self._relative.add(before, after)
        if self._named:
            for index in map(int, np.flatnonzero((want != got).any(axis=1) & usable)):
                scores.changed[index] = _change(want[index], got[index], None if right is None else right[index])


def _change(want: Tensor, got: Tensor, labels: Tensor | None) -> str:
    """Say how the classes of one sample differ."""
    rows = np.flatnonzero(want != got)
    text = f"class {want[rows[0]]} became {got[rows[0]]}"
    if labels is not None:
        text += f" (the label is {labels[rows[0]]})"
    if len(want) > 1:
        text += f", and {len(rows)} of {len(want)} rows differ"
    return text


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
