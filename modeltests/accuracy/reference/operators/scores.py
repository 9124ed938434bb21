"""Turn the scores of an ai.onnx.ml model into its outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import Exactly, NoOpinion, wide
from modeltests.accuracy.reference.operators.activations import sigmoid, softmax
from modeltests.accuracy.reference.operators.reductions import refuse_nan

ML = "ai.onnx.ml"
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


def best_labels(scores: Tensor, labels: Sequence[int] | Sequence[str]) -> Tensor:
    """Give the label of each row's highest score."""
    refuse_nan(scores)
    top = scores.max(1, keepdims=True)
    if ((top - scores <= _CLOSE * (1 + np.abs(top))).sum(1) > 1).any():
        raise NoOpinion("rounding decides between two classes")
    return labels_at(scores.argmax(1), labels)


def labels_at(places: Tensor, labels: Sequence[int] | Sequence[str]) -> Tensor:
    """Look labels up by their places."""
    return np.array(labels, object if isinstance(labels[0], str) else np.int64)[places]
