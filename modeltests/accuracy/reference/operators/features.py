"""The steps of a scikit-learn pipeline before and after its model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import Exactly, NoOpinion, defines, wide
from modeltests.accuracy.reference.operators.reductions import refuse_nan
from modeltests.accuracy.reference.operators.scores import ML, as_float32, rows_of


@defines("Scaler", domain=ML)
def scaler(x: Tensor, *, offset: Sequence[float], scale: Sequence[float]) -> Exactly:
    """Shift and scale each feature."""
    if x.ndim > 2 and len(scale) > 1:
        raise NoOpinion("the axis of the features is unspecified")
    return as_float32((wide(x) - offset) * scale)


@defines("Normalizer", domain=ML)
def normalizer(x: Tensor, *, norm: str = "MAX") -> Exactly:
    """Divide each row by its largest value or its norm, unless that is zero."""
    if norm == "MAX":
        refuse_nan(x)
        divisor = wide(x).max(-1, keepdims=True)
    else:
        divisor = np.linalg.norm(wide(x), 1 if norm == "L1" else 2, -1, keepdims=True)
    return as_float32(wide(x) / np.where(divisor == 0, 1, divisor))


@defines("OneHotEncoder", domain=ML)
def one_hot_encoder(
    x: Tensor, *, cats_int64s: Sequence[int] = (), cats_strings: Sequence[str] = (), zeros: int = 1
) -> Exactly:
    """Mark each value's category on a new axis."""
    marks = (
        x[..., None] == np.array(cats_strings, object) if cats_strings else x.astype(np.int64)[..., None] == cats_int64s
    )
    if not zeros and not marks.any(-1).all():
        raise NoOpinion("a value is in no category")
    return as_float32(marks)


@defines("ZipMap", domain=ML)
def zip_map(
    x: Tensor, *, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()
) -> list[dict[Any, float]]:
    """Turn each row into a map from the labels to their scores."""
    return [dict(zip(classlabels_strings or classlabels_int64s, row, strict=True)) for row in rows_of(x).tolist()]


@defines("StringNormalizer")
def string_normalizer(
    x: Tensor,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> Tensor:
    """Drop stop words, and change the case. If nothing is left, one empty string is."""
    texts = x.ravel().tolist()
    if stopwords:
        key = str if is_case_sensitive else lambda text: _in_case(text, "LOWER")
        dropped = set(map(key, stopwords))
        texts = [text for text in texts if key(text) not in dropped]
    texts = [_in_case(text, case_change_action) for text in texts] or [""]
    return np.array(texts, object).reshape(*x.shape[:-1], -1)


def _in_case(text: str, case: str) -> str:
    change = {"LOWER": str.lower, "UPPER": str.upper}.get(case, str)
    if any(not letter.isascii() and change(letter) != letter for letter in text):
        raise NoOpinion("the case of a letter beyond ASCII depends on the locale")
    return change(text)


@defines("TfIdfVectorizer")
def tf_idf_vectorizer(
    x: Tensor,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Exactly:
    """Count the pool's n-grams in each row, and weigh them."""
    pool, rows = pool_strings or pool_int64s, np.atleast_2d(x).tolist()
    spans = enumerate(zip(ngram_counts, [*ngram_counts[1:], len(pool)], strict=True), 1)
    grams = (tuple(pool[at : at + n]) for n, (start, end) in spans for at in range(start, end, n))
    numbers, counts = {gram: number for number, gram in enumerate(grams)}, np.zeros((len(rows), len(ngram_indexes)))
    for row, found in zip(rows, counts, strict=True):
        for n in range(min_gram_length, max_gram_length + 1):
            for step in range(1, max_skip_count + 2 if n > 1 else 2):
                seen = zip(*(row[k * step :] for k in range(n)), strict=False)
                np.add.at(found, [numbers[gram] for gram in seen if gram in numbers], 1)
    if mode != "TF":
        counts = (counts.clip(0, 1) if mode == "IDF" else counts) * wide(weights or 1)
    y = np.zeros((len(rows), max(ngram_indexes) + 1))
    np.add.at(y.T, ngram_indexes, counts.T)
    return as_float32(y if x.ndim == 2 else y[0])
