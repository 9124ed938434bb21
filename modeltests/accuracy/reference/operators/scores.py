"""Turn the scores of an ai.onnx.ml model into its outputs."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import Exactly, NoOpinion, Readings, wide
from modeltests.accuracy.reference.operators.activations import sigmoid, softmax

ML = "ai.onnx.ml"
_MOST_READINGS = 256
_CLOSE = 1e-5  # scores this near to each other are put in order by rounding


def rows_of(x: Tensor) -> Tensor:
    """Return the samples as the rows of a float64 matrix."""
    return wide(np.atleast_2d(x))


def as_float32(values: Tensor) -> Exactly:
    """Round to the type that these operators give, whatever they are given."""
    return Exactly(values.astype(np.float32))


def transformed(scores: Tensor, transform: str) -> Any:
    """Apply a `post_transform`."""
    if transform == "NONE":
        return scores
    if transform == "LOGISTIC":
        return sigmoid(scores)
    if transform == "SOFTMAX":
        return softmax(scores)
    raise NoOpinion(f"the specification does not say how the transform {transform} is computed")


def classified(scores: Tensor, labels: Sequence[int] | Sequence[str], transform: str) -> Any:
    """Give the label of each row's highest score, and the scores. Each way of breaking the ties is a reading."""
    leaders, shown = _leaders(scores), as_float32(transformed(scores, transform))
    tied = np.flatnonzero(leaders.sum(1) > 1)
    if math.prod(leaders[tied].sum(1).tolist()) > _MOST_READINGS:
        raise NoOpinion("rounding decides between two classes in many rows")
    places, readings = leaders.argmax(1), []
    for choice in itertools.product(*map(np.flatnonzero, leaders[tied])):
        places[tied] = choice
        readings.append((labels_at(places, labels), shown))
    return Readings(readings[0], readings[1], readings[2:]) if tied.size else readings[0]


def is_positive(margins: Tensor) -> Any:
    """Say which margins are above zero."""
    if not (np.abs(margins) > _CLOSE).all():
        raise NoOpinion("rounding decides the sign of a margin")
    return margins > 0


def _leaders(scores: Tensor) -> Any:
    if not np.isfinite(scores).all():
        raise NoOpinion("the order of scores that are not finite is unspecified")
    top = scores.max(1, keepdims=True)
    return top - scores <= _CLOSE * (1 + np.abs(top))


def labels_at(places: Tensor, labels: Sequence[int] | Sequence[str]) -> Tensor:
    """Look labels up by their places."""
    return np.array(labels, object if isinstance(labels[0], str) else np.int64)[places]
