"""Score the outputs of two models, a stack of samples at a time."""

from collections.abc import Collection

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.comparing.layouts import Layout, find_layout
from modeltests.model_pair.metrics.classes import Classes, ClassMetrics, find_classes
from modeltests.model_pair.metrics.counters import Difference
from modeltests.model_pair.metrics.detections import DETECTIONS, DetectionMetrics
from modeltests.model_pair.metrics.group import MOST_ERROR, Scores, Stacks, is_discrete, is_mask
from modeltests.model_pair.metrics.numbers import ExactMetrics, NumberMetrics
from modeltests.model_pair.metrics.requirements import NEED_LABELS, TOP_K, limits_of
from modeltests.model_pair.metrics.tokens import TokenMetrics
from modeltests.results.tolerances import Tolerances

_NEW_MASK = 1e4  # the least size of the candidate's value where the base has a mask


class Scorer:
    """Keeps a tally for each metric that suits the two models, as their first sample shows them."""

    def __init__(
        self,
        base: Stacks,
        labels: Tensor | None,
        required: Collection[str],
        rules: Tolerances,
        *,
        windows: bool = False,
    ) -> None:
        """Take the base's outputs and the labels, for a stack of one sample. Of `windows`, the one output is logits."""
        first = {name: stack[0, ...] for name, stack in base.items()}
        wants_classes = any(TOP_K.fullmatch(name) or name in NEED_LABELS for name in required)
        wants_numbers = any(limits_of(name).reads_numbers for name in required)
        logits = next(iter(first)) if windows else None
        layout = None if windows else find_layout(first)
        if layout and DETECTIONS not in required and (wants_classes or wants_numbers or _is_one_row(layout, first)):
            layout = None
        self._unordered = set(layout.names) - set(layout.indexed) if layout else set()
        ordered = {name: each for name, each in first.items() if name not in self._unordered}
        self._differences = {name: Difference(rules.of(name)) for name in ordered}

        classes = find_classes(ordered, rules) if wants_classes or not layout else None
        named = wants_classes or not wants_numbers  # the top class of an embedding means nothing
        if logits is not None:
            classes, named = Classes(logits, 2, first[logits].shape[2]), False
        self.classes = ClassMetrics(classes, base, labels, required, named=named, windows=windows)
        self._detections = DetectionMetrics(layout, first, rules)
        exact = ExactMetrics([name for name, each in ordered.items() if is_discrete(each)])
        numbers = NumberMetrics(first if wants_numbers or not windows else {}, self._unordered)  # dear on logits
        self._groups = [self.classes, exact, numbers, self._detections, TokenMetrics(logits)]

        self.tallies = {name: each for group in self._groups for name, each in group.tallies.items()}
        self.meanings = {name: each for group in self._groups for name, each in group.meanings.items()}
        self.covers = {name: each for group in self._groups for name, each in group.covers.items()}
        self.lacking = {name: each for group in self._groups for name, each in group.lacking.items()}

    def differing(self) -> list[str]:
        """List the outputs in which the two models have differed by more than the tolerance."""
        return [name for name, each in self._differences.items() if each.found] + sorted(self._detections.differing)

    def add(self, base: Stacks, new: Stacks, labels: Tensor | None) -> Scores:
        """Count a stack of samples. An output that is ruined counts as zeros, and agrees with nothing."""
        size = len(next(iter(base.values())))
        scores = Scores(np.ones(size, bool), np.zeros(size))
        for stack in base.values():
            if stack.dtype.kind == "f":
                scores.usable &= ~np.isnan(stack).reshape(size, -1).any(axis=1)
        new = {name: self._answers(name, base[name], new[name], scores) for name in base}
        with np.errstate(all="ignore"):
            self._add_differences(base, new, scores.sound & scores.usable)
            for group in self._groups:
                group.add(base, new, labels, scores)
        scores.errors[~scores.sound] = MOST_ERROR
        return scores

    def _answers(self, name: str, base: Tensor, new: Tensor, scores: Scores) -> Tensor:
        """Return the candidate's output in the base's shape, and note each sample in which it is ruined."""
        wrong, why = np.zeros(len(base), bool), f"'{name}' has NaN or infinity where the base has none, or the reverse"
        if name in self._unordered:
            if new.dtype.kind == "f" and np.isfinite(base).all():
                wrong[:] = ~np.isfinite(new).reshape(len(new), -1).all(axis=1)
        elif base.squeeze().shape != new.squeeze().shape or (base.dtype.kind in "OU") != (new.dtype.kind in "OU"):
            found, wanted = (f"{each.dtype} {list(each.shape[1:])}" for each in (new, base))
            wrong, why, new = ~wrong, f"'{name}' is {found}, and the base's is {wanted}", np.zeros_like(base)
        elif "f" in (base.dtype.kind, (new := new.reshape(base.shape)).dtype.kind):
            masked = is_mask(base)
            if masked.any() or not np.isfinite(new).all():
                alike = (np.abs(new) >= _NEW_MASK) & (np.sign(new) == np.sign(base))
                wrong[:] = ~np.where(masked, alike, np.isfinite(new)).reshape(len(new), -1).all(axis=1)
                new = new.copy()
                new[wrong] = 0
        for index in np.flatnonzero(wrong & scores.usable):
            scores.ruined.setdefault(int(index), why)
        return new

    def _add_differences(self, base: Stacks, new: Stacks, counted: Tensor) -> None:
        for name, difference in self._differences.items():
            want, got = base[name][counted], new[name][counted]
            if want.dtype.kind == "f" and (masked := is_mask(want)).any():
                want, got = want[~masked], got[~masked]
            difference.add(want, got)


def _is_one_row(layout: Layout, outputs: Stacks) -> bool:
    """Say whether what looks like detections is one row of one output, as a classifier's scores are."""
    table = outputs[layout.names[0]]
    return len(layout.names) == 1 and table.size == table.shape[-1]
