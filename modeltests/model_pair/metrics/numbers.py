"""Metrics that compare outputs value by value: `exact_agreement`, `cosine` and `psnr`."""

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.model_pair.metrics.group import MOST_ERROR, MetricGroup, Scores, Stacks, is_discrete, is_mask, worst_of
from modeltests.model_pair.metrics.tallies import Mean, Psnr, Share


class ExactMetrics(MetricGroup):
    """For outputs of integers, booleans or text."""

    def __init__(self, outputs: list[str]) -> None:
        super().__init__()
        self._outputs = outputs
        if outputs:
            meaning = f"the share of equal values, in {worst_of(outputs)}"
            self._equal = self.offer("exact_agreement", Share(), meaning, outputs)
        else:
            why = "no output holds integers, booleans or text in a fixed order. Require another metric"
            self.lacking["exact_agreement"] = why

    def add(self, base: Stacks, new: Stacks, labels: Tensor | None, scores: Scores) -> None:
        """Count each sample's share of equal values."""
        equal = [base[name] == new[name] for name in self._outputs if base[name].size]
        if equal:
            shares = [each.reshape(len(each), -1).mean(axis=1) for each in equal]
            self._equal.add((np.min(shares, axis=0) * scores.sound)[scores.usable], min(each[0].size for each in equal))


class NumberMetrics(MetricGroup):
    """For outputs of floats or quantised values, or else of any numbers."""

    def __init__(self, first: Stacks, unordered: set[str]) -> None:
        """Take the base's outputs for one sample, and the names of those whose rows may come in any order."""
        super().__init__()
        numbers = [name for name, each in first.items() if not is_discrete(each)]
        numbers = numbers or [name for name, each in first.items() if each.dtype.kind in "iub"]
        self._outputs = [name for name in numbers if name not in unordered]
        self._vectors = [name for name in self._outputs if first[name].size > 1]  # one number has no direction
        self._cosine, self._psnr = Mean(-1, 1), Psnr()
        if self._vectors:
            meaning = f"the mean cosine similarity, in {worst_of(self._vectors)}"
            self.offer("cosine", self._cosine, meaning, self._vectors)
        else:
            self.lacking["cosine"] = "no output holds several numbers in a fixed order. Require another metric"
        if self._outputs:
            meaning = f"the base's peak over the RMS error, in dB, in {worst_of(self._outputs)}"
            self.offer("psnr", self._psnr, meaning, self._outputs)
        else:
            self.lacking["psnr"] = "no output holds numbers in a fixed order. Require another metric"

    def add(self, base: Stacks, new: Stacks, labels: Tensor | None, scores: Scores) -> None:
        """Count each sample's error in each output."""
        usable = scores.usable
        if not usable.any():
            return
        cosines = np.ones(int(usable.sum()))
        for name in self._outputs:
            want, got = (each[name].reshape(len(usable), -1)[usable].astype(np.float64) for each in (base, new))
            if (masked := is_mask(want)).any():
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
