"""Linear models and support vector machines."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import Exactly, NoOpinion, defines, wide
from modeltests.accuracy.reference.operators.activations import sigmoid
from modeltests.accuracy.reference.operators.scores import (
    ML,
    as_float32,
    classified,
    is_positive,
    labels_at,
    rows_of,
    transformed,
)

Floats = Sequence[float]
_LEAST_CHANCE, _SETTLED, _MOST_ROUNDS = 1e-7, 0.005, 100  # as in LIBSVM, whose probabilities these models store


@defines("LinearRegressor", domain=ML)
def linear_regressor(
    x: Tensor, *, coefficients: Floats, intercepts: Floats = (), post_transform: str = "NONE", targets: int = 1
) -> Exactly:
    """Score each row."""
    if x.ndim == 1:
        raise NoOpinion("a vector may be one row or one column")
    return as_float32(transformed(_margins(x, coefficients, intercepts), post_transform))


@defines("LinearClassifier", domain=ML)
def linear_classifier(
    x: Tensor,
    *,
    coefficients: Floats,
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    intercepts: Floats = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> Any:
    """Give each row's label and scores."""
    scores = _margins(x, coefficients, intercepts)
    if scores.shape[1] == 1:
        if post_transform != "LOGISTIC":
            raise NoOpinion("the second score of a classifier with one margin is unspecified")
        scores = np.hstack([-scores, scores])
    return classified(scores, classlabels_strings or classlabels_ints, post_transform)


def _margins(x: Tensor, coefficients: Floats, intercepts: Floats) -> Any:
    return rows_of(x) @ wide(coefficients).reshape(-1, x.shape[-1]).T + wide(intercepts or 0)


@defines("SVMRegressor", domain=ML)
def svm_regressor(
    x: Tensor,
    *,
    coefficients: Floats,
    rho: Floats,
    kernel_params: Floats = (0, 0, 0),
    kernel_type: str = "LINEAR",
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: str = "NONE",
    support_vectors: Floats = (),
) -> Exactly:
    """Score each row or, for one class, say by 1 or -1 whether it belongs."""
    features = _kernel(x, support_vectors, kernel_type, *kernel_params) if n_supports else rows_of(x)
    scores = features @ wide(coefficients)[:, None] + rho[0]
    if one_class:
        scores = np.where(is_positive(scores), 1, -1)
    return as_float32(transformed(scores, post_transform))


@defines("SVMClassifier", domain=ML)
def svm_classifier(
    x: Tensor,
    *,
    coefficients: Floats,
    rho: Floats,
    support_vectors: Floats,
    vectors_per_class: Sequence[int],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    kernel_params: Floats = (0, 0, 0),
    kernel_type: str = "LINEAR",
    post_transform: str = "NONE",
    prob_a: Floats = (),
    prob_b: Floats = (),
) -> tuple[Tensor, Exactly]:
    """Give the label that wins most pairs of classes, with the probabilities or else the margin of each pair."""
    count, kernel = len(vectors_per_class), _kernel(x, support_vectors, kernel_type, *kernel_params)
    owners, weights = np.arange(count).repeat(vectors_per_class), wide(coefficients).reshape(count - 1, -1)
    pairs = list(itertools.combinations(range(count), 2))
    margins = (
        kernel @ np.stack([weights[j - 1] * (owners == i) + weights[i] * (owners == j) for i, j in pairs], 1) + rho
    )
    winners = np.where(is_positive(margins), *np.transpose(pairs))
    votes = (winners[..., None] == np.arange(count)).sum(1)
    if prob_a:
        scores = _coupled(sigmoid(-(margins * prob_a + prob_b)).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE), count)
    else:
        scores = np.hstack([-margins, margins]) if count == 2 else margins
    labels = labels_at(votes.argmax(1), classlabels_strings or classlabels_ints)
    return labels, as_float32(transformed(scores, post_transform))


def _kernel(x: Tensor, vectors: Floats, kind: str, gamma: float, offset: float, degree: float) -> Any:
    rows, supports = rows_of(x), wide(vectors).reshape(-1, x.shape[-1])
    products = rows @ supports.T
    if kind == "RBF":
        return np.exp(-gamma * (np.add.outer((rows**2).sum(1), (supports**2).sum(1)) - 2 * products))
    if kind == "POLY":
        return (gamma * products + offset) ** degree
    return np.tanh(gamma * products + offset) if kind == "SIGMOID" else products


def _coupled(chances: Tensor, count: int) -> Tensor:
    """Find each class's probability from its chances against each other one, by Wu, Lin and Weng's second method."""
    beats, (first, second) = np.zeros((len(chances), count, count)), np.triu_indices(count, 1)
    beats[:, first, second], beats[:, second, first] = chances, 1 - chances
    form = np.eye(count) * (beats**2).sum(1)[:, None] - beats * beats.swapaxes(1, 2)
    shares = np.full((len(chances), count), 1 / count)

    def slopes() -> Any:
        pulls = np.einsum("nij,nj->ni", form, shares)
        return pulls - (shares * pulls).sum(1, keepdims=True)

    for _ in range(max(_MOST_ROUNDS, count)):
        unsettled = np.abs(slopes()).max(1) >= _SETTLED / count
        if not unsettled.any():
            break
        for k in range(count):
            shares[:, k] -= unsettled * slopes()[:, k] / form[:, k, k]
            shares /= shares.sum(1, keepdims=True)
    return shares
