"""Metrics of the next token that a decoder predicts: `perplexity` and its kin, and `kl_divergence`."""

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.model_pair.metrics.group import MetricGroup, Scores, Stacks
from modeltests.model_pair.metrics.requirements import NEED_TOKENS
from modeltests.model_pair.metrics.tallies import GeometricMean, Mean

_LEAST_LOG = -1e4  # stands for a token that is ruled out, so that every sum is finite
_AT_A_TIME = 1 << 17  # logits, which then stay in the processor's cache


def log_probabilities(logits: Tensor) -> Tensor:
    """Give the log-softmax of each row, in float64."""
    logs = np.subtract(logits, logits.max(axis=-1, keepdims=True), dtype=np.float64)
    logs -= np.log(np.exp(logs).sum(axis=-1, keepdims=True))
    return np.asarray(np.maximum(logs, _LEAST_LOG, out=logs))


class TokenMetrics(MetricGroup):
    """For the logits of a decoder, with the next tokens as the labels."""

    def __init__(self, output: str | None) -> None:
        super().__init__()
        self._output = output
        if output is None:
            self.lacking = dict.fromkeys(NEED_TOKENS, "it is no decoder with a cache. Require another metric")
            return
        meaning = "e to the new model's mean loss on the next token"
        self._new = self.offer("perplexity", GeometricMean(least=0), meaning, [output])
        self._base = self.offer("base_perplexity", GeometricMean(least=0), "likewise for the base", [])
        meaning = "the new model's perplexity over the base's"
        self._relative = self.offer("relative_perplexity", GeometricMean(), meaning, [output])
        meaning = "from the base's next token to the new model's, in nats"
        self._divergence = self.offer("kl_divergence", Mean(least=0), meaning, [output])

    def add(self, base: Stacks, new: Stacks, labels: Tensor | None, scores: Scores) -> None:
        """Count each window's means. Its error is about the relative error of the probabilities."""
        if self._output is None:
            return
        assert labels is not None
        for index in map(int, np.flatnonzero(scores.usable)):
            want, got, tokens = base[self._output][index, 0], new[self._output][index, 0], labels[index, 0]
            before, after, divergence = _by_position(want, got, tokens)
            tallies = (self._base, self._new, self._relative, self._divergence)
            for tally, values in zip(tallies, (before, after, after - before, divergence), strict=True):
                tally.add(values.mean(keepdims=True), weight=len(tokens))
            scores.errors[index] = np.sqrt(2 * divergence.mean())
            scores.tokens[index] = (want.argmax(axis=1) != got.argmax(axis=1), divergence)


def _by_position(base: Tensor, new: Tensor, labels: Tensor) -> Tensor:
    """Give three rows: the base's loss, the new model's, and the divergence."""
    found, step = np.empty((3, len(labels))), max(1, _AT_A_TIME // base.shape[1])
    for start in range(0, len(labels), step):
        rows = slice(start, start + step)
        want, got = log_probabilities(base[rows]), log_probabilities(new[rows])
        right = np.arange(len(want)), labels[rows]
        found[:, rows] = -want[right], -got[right], np.einsum("ij,ij->i", np.exp(want), want - got).clip(min=0)
    return found
