"""The operator of ai.onnx.ml that turns a map into a row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from modeltests.accuracy.reference.definitions import Exactly, NoOpinion, defines


@defines("DictVectorizer", domain="ai.onnx.ml")
def dict_vectorizer(
    given: Mapping[Any, Any], *, string_vocabulary: Sequence[str] = (), int64_vocabulary: Sequence[int] = ()
) -> Exactly:
    """Give one row, with the value of each word of the vocabulary, or zero."""
    values = np.array(list(given.values()))
    if not values.size or values.dtype.kind not in "fi":
        raise NoOpinion("its map holds no numbers, so the type of its output is unknown")
    return Exactly(np.array([[given.get(key, 0) for key in string_vocabulary or int64_vocabulary]], values.dtype))
