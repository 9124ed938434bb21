"""The losses of a classifier."""

from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import NoOpinion, defines, wide
from modeltests.accuracy.reference.operators.activations import log_softmax


@defines("NegativeLogLikelihoodLoss")
def likelihood_loss(
    x: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Any:
    """Give the negative of each label's value, weighed by its class."""
    counted = np.not_equal(labels, ignore_index) if ignore_index is not None else np.ones(labels.shape, bool)
    labels = np.where(counted, labels, 0)
    if ((labels < 0) | (labels >= x.shape[1])).any():
        raise NoOpinion("a label is not one of the classes")
    shares = wide(counted) if weights is None else counted * wide(weights)[labels]
    losses = np.where(counted, -wide(np.take_along_axis(x, labels[:, None], 1)[:, 0]) * shares, 0)
    if reduction == "mean" and not shares.sum():
        raise NoOpinion("the mean of nothing is undefined")
    if reduction == "none":
        return losses
    return losses.sum() / (shares.sum() if reduction == "mean" else 1)


@defines("SoftmaxCrossEntropyLoss")
def cross_entropy_loss(
    scores: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> tuple[Tensor, Tensor]:
    """Give the loss of raw scores, and the logarithms of their probabilities."""
    logarithms = log_softmax(scores, 1)
    return likelihood_loss(logarithms, labels, weights, ignore_index=ignore_index, reduction=reduction), logarithms
