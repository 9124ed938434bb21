"""Score the outputs of two models, a stack of samples at a time."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.comparing.layouts import Layout, find_layout
from modeltests.common.errors import CaseError
from modeltests.common.text import matches
from modeltests.model_pair.metrics import detectors
from modeltests.model_pair.metrics.blind_spots import Difference, Guess
from modeltests.model_pair.metrics.classes import find_classes, is_discrete
from modeltests.model_pair.metrics.requirements import NEED_LABELS, TOP_K
from modeltests.model_pair.metrics.tallies import Mean, PairedRatio, Psnr, Share, Tally
from modeltests.results.tolerances import Tolerances

Stacks = Mapping[str, Tensor]  # by the base's name for each output, with the samples along a new first axis
MOST_ERROR = 1000.0  # stands for the relative error of an output that is ruined
_DETECTIONS, _EXACT = "detection_agreement", "exact_agreement"
_BASE_MASK, _NEW_MASK = 1e30, 1e4  # a value beyond these only rules a class out, as an infinity does


@dataclass
class Scores:
    """How the samples of one stack compare."""

    usable: Tensor  # whether the base gave no NaN; the others count for no metric
    errors: Tensor  # the norm of the difference over that of the base, in the worst output
    ruined: dict[int, str] = field(default_factory=dict)  # how the candidate's output is no answer at all
    changed: dict[int, str] = field(default_factory=dict)  # how its classes or its detections differ


class Scorer:
    """Keeps a tally for each metric that suits the two models, as their first sample shows them."""

    def __init__(self, base: Stacks, labels: Tensor | None, required: Collection[str], rules: Tolerances) -> None:
        """Take the base's outputs and the labels, for a stack of one sample."""
        first, self._rules = {name: stack[0, ...] for name, stack in base.items()}, rules
        self.tallies: dict[str, Tally] = {}
        self.meanings: dict[str, str] = {}
        self.covers: dict[str, list[str]] = {}  # the outputs of the new model that each metric judges
        self.lacking: dict[str, str] = {}  # why each other metric cannot be computed
        wants_classes = any(TOP_K.fullmatch(name) or name in NEED_LABELS for name in required)
        wants_numbers = not {"cosine", "psnr"}.isdisjoint(required)
        self._names_classes = wants_classes or not wants_numbers  # the top class of an embedding means nothing
        self._layout = find_layout(first)
        if self._layout and _DETECTIONS not in required:
            table = first[self._layout.names[0]]
            is_one_row = len(self._layout.names) == 1 and table.size == table.shape[-1]  # as a classifier's scores are
            self._layout = None if is_one_row or wants_classes or wants_numbers else self._layout
        self._unordered = set(self._layout.names) - set(self._layout.indexed) if self._layout else set()
        numbers = [name for name, each in first.items() if not is_discrete(each)]
        numbers = numbers or [name for name, each in first.items() if each.dtype.kind in "iub"]
        self._numbers = [name for name in numbers if name not in self._unordered]
        self._vectors = [name for name in self._numbers if first[name].size > 1]  # one number has no direction
        ordered = {name: each for name, each in first.items() if name not in self._unordered}
        self._classes = find_classes(ordered, rules) if wants_classes or not self._layout else None
        self._top: dict[int, Share] = {}
        self._accuracy, self._base_accuracy, self._relative = Share(), Share(), PairedRatio()
        self._cosine, self._psnr, self._detections = Mean(-1, 1), Psnr(), Share()
        self._discrete, self._exact = [name for name, each in ordered.items() if is_discrete(each)], Share()
        self._differences = {name: Difference(rules.of(name)) for name in ordered}
        extras = self._layout.read(first).extras if self._layout else {}
        floats = [name for name in extras if name in first and first[name].dtype.kind == "f"]
        self._limited_extras = [name for name in floats if _has_own_limit(name, rules)]
        self._free_extras = [name for name in floats if name not in self._limited_extras]
        self._differing_columns: set[str] = set()
        self.picks, self.labels = Guess(), Guess()  # of the base's classes, and of the right ones
        self._offer_classes(base, labels, required)
        self._offer_numbers()

    def _offer_classes(self, base: Stacks, labels: Tensor | None, required: Collection[str]) -> None:
        classes, why = self._classes, "no output holds classes or their scores. Require cosine or psnr"
        judged = [classes.output] if classes else []
        for k in sorted({1, 5, *(int(found[1]) for name in required if (found := TOP_K.fullmatch(name)))}):
            if classes and (k == 1 or k < classes.count):
                where = "the new model's first" if k == 1 else f"in the new model's top {k}"
                meaning = f"how often the base's class is {where}, in '{classes.output}'"
                self._offer(f"top{k}_agreement", self._top.setdefault(k, Share()), meaning, judged)
            else:
                few = classes and f"'{classes.output}' has scores for only {classes.count} classes. Use a smaller k"
                self.lacking[f"top{k}_agreement"] = few or why
        if classes:
            no_labels = "the samples have no 'labels'. Add the right class of each"
            why = no_labels if labels is None else classes.misfit(labels, classes.picked(base[classes.output]))
        if why:
            self.lacking |= dict.fromkeys(NEED_LABELS, why)
        else:
            self._offer("accuracy", self._accuracy, "how often the new model picks the label", judged)
            self._offer("base_accuracy", self._base_accuracy, "how often the base does", [])
            self._offer("relative_accuracy", self._relative, "the new model's accuracy over the base's", judged)
        if self._discrete:
            meaning = f"the share of equal values, in {_worst_of(self._discrete)}"
            self._offer(_EXACT, self._exact, meaning, self._discrete)
        else:
            self.lacking[_EXACT] = "no output holds integers, booleans or text in a fixed order. Require another metric"

    def _offer_numbers(self) -> None:
        if self._vectors:
            self._offer(
                "cosine", self._cosine, f"the mean cosine similarity, in {_worst_of(self._vectors)}", self._vectors
            )
        else:
            self.lacking["cosine"] = "no output holds several numbers in a fixed order. Require another metric"
        if self._numbers:
            meaning = f"the base's peak over the RMS error, in dB, in {_worst_of(self._numbers)}"
            self._offer("psnr", self._psnr, meaning, self._numbers)
        else:
            self.lacking["psnr"] = "no output holds numbers in a fixed order. Require another metric"
        if self._layout:
            meaning = "the share of detections with the same label, place and score"
            judged = [name for name in self._layout.names if name not in self._free_extras]
            self._offer(_DETECTIONS, self._detections, meaning, judged)
        else:
            self.lacking[_DETECTIONS] = "the outputs are not boxes that each have a score. Require cosine or psnr"

    def _offer(self, name: str, tally: Tally, meaning: str, outputs: list[str]) -> None:
        self.tallies[name], self.meanings[name], self.covers[name] = tally, meaning, outputs

    def differing(self) -> list[str]:
        """List the outputs in which the two models have differed by more than the tolerance."""
        return [name for name, each in self._differences.items() if each.found] + sorted(self._differing_columns)

    def add(self, base: Stacks, new: Stacks, labels: Tensor | None) -> Scores:
        """Count a stack of samples. An output that is ruined counts as zeros, and agrees with nothing."""
        size = len(next(iter(base.values())))
        scores = Scores(np.ones(size, bool), np.zeros(size))
        for stack in (stack for stack in base.values() if stack.dtype.kind == "f"):
            scores.usable &= ~np.isnan(stack).reshape(size, -1).any(axis=1)
        new = {name: self._answers(name, base[name], new[name], scores) for name in base}
        sound = np.ones(size, bool)
        sound[list(scores.ruined)] = False
        with np.errstate(all="ignore"):
            self._add_differences(base, new, sound & scores.usable)
            self._add_numbers(base, new, scores)
            self._add_discrete(base, new, sound, scores)
            self._add_classes(base, new, labels, sound, scores)
            self._add_detections(base, new, sound, scores)
        scores.errors[~sound] = MOST_ERROR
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
            masked = _is_mask(base)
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
            if want.dtype.kind == "f" and (masked := _is_mask(want)).any():
                want, got = want[~masked], got[~masked]
            difference.add(want, got)

    def _add_discrete(self, base: Stacks, new: Stacks, sound: Tensor, scores: Scores) -> None:
        shares = [
            (base[name] == new[name]).reshape(len(sound), -1).mean(axis=1) for name in self._discrete if base[name].size
        ]
        if shares:
            self._exact.add((np.min(shares, axis=0) * sound)[scores.usable])

    def _add_numbers(self, base: Stacks, new: Stacks, scores: Scores) -> None:
        usable, cosines = scores.usable, np.ones(int(scores.usable.sum()))
        for name in self._numbers if usable.any() else ():
            want, got = (each[name].reshape(len(usable), -1)[usable].astype(np.float64) for each in (base, new))
            if (masked := _is_mask(want)).any():
                want[masked] = got[masked] = 0
            pairs = ((want, want), (got, got), (want, got), (want - got,) * 2)
            signal, other, shared, noise = (np.einsum("ij,ij->i", *pair) for pair in pairs)
            if name in self._vectors:
                own = np.nan_to_num(shared / np.sqrt(signal * other), posinf=0)
                cosines = np.minimum(cosines, np.where(noise == 0, 1, own))
            self._psnr.add(name, noise / max(1, want.shape[1]), float(np.abs(want).max(initial=0)))
            errors = np.nan_to_num(np.sqrt(noise / signal)).clip(max=MOST_ERROR)
            scores.errors[usable] = np.maximum(scores.errors[usable], errors)
        self._cosine.add(cosines.clip(-1, 1))

    def _add_classes(self, base: Stacks, new: Stacks, labels: Tensor | None, sound: Tensor, scores: Scores) -> None:
        if not (classes := self._classes) or not base[classes.output].size:
            return
        usable, stack = scores.usable, new[classes.output]
        want, got = classes.picked(base[classes.output]), classes.picked(stack)
        self.picks.add(want[usable])
        places = classes.places(stack, want) if len(self._top) > 1 else want != got
        for k, tally in self._top.items():
            tally.add(((places < k) & sound[:, None]).mean(axis=1)[usable])
        if "accuracy" in self.tallies:
            assert labels is not None
            if why := classes.misfit(labels, want):
                raise CaseError(f"{why}.")
            labels = labels.reshape(want.shape)
            before, after = (want == labels)[usable], ((got == labels) & sound[:, None])[usable]
            self.labels.add(labels[usable])
            self._base_accuracy.add(before.mean(axis=1))
            self._accuracy.add(after.mean(axis=1))
            self._relative.add(before, after)
        for index in map(int, np.flatnonzero((want != got).any(axis=1) & usable & self._names_classes)):
            rows = np.flatnonzero(want[index] != got[index])
            text = f"class {want[index, rows[0]]} became {got[index, rows[0]]}"
            if labels is not None and "accuracy" in self.tallies:
                text += f" (the label is {labels[index, rows[0]]})"
            scores.changed[index] = text + f", and {len(rows)} of {want.shape[1]} rows differ" * (want.shape[1] > 1)

    def _add_detections(self, base: Stacks, new: Stacks, sound: Tensor, scores: Scores) -> None:
        if not self._layout:
            return
        for index in map(int, np.flatnonzero(scores.usable)):
            want, got = ({name: stack[index, ...] for name, stack in each.items()} for each in (base, new))
            share, why = self._agreement(want, got, self._layout) if sound[index] else (0.0, "")
            if share is not None:
                self._detections.add(np.array([share]))
                scores.errors[index] = max(scores.errors[index], 1 - share)
            if why:
                scores.changed[index] = why

    def _agreement(self, base: Stacks, new: Stacks, layout: Layout) -> tuple[float | None, str]:
        """Match one sample's detections, and note the outputs that differ."""
        share, why = detectors.agreement(base, new, layout, self._rules, self._limited_extras)
        if why:
            self._differing_columns.add(layout.names[0])
        for name in set(self._free_extras) - self._differing_columns:
            if detectors.agreement(base, new, layout, self._rules, [*self._limited_extras, name])[0] != share:
                self._differing_columns.add(name)
        return share, why


def _has_own_limit(output: str, rules: Tolerances) -> bool:
    return any(matches(output, each.outputs) and each.settings.keys() & {"atol", "rtol"} for each in rules.overrides)


def _is_mask(values: Tensor) -> Tensor:
    return np.asarray(np.isinf(values) if values.itemsize < 4 else np.abs(values) >= _BASE_MASK)


def _worst_of(outputs: list[str]) -> str:
    return "the worst of " * (len(outputs) > 1) + ", ".join(f"'{name}'" for name in outputs)
