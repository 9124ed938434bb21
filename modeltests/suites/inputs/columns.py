"""Find the categories, words, thresholds and scale that a graph expects in each column of an input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from modeltests.suites.inputs.numbers import Style
from modeltests.suites.inputs.uses import Use, Uses, attribute, listed

ShapeOf = Callable[[str], Sequence[int] | None]

_KEEPS_COLUMNS = ("Cast", "Flatten", "Identity", "Imputer", "Reshape", "Squeeze", "StringNormalizer", "Unsqueeze")
_SPLITS_TEXT = ("StringSplit", "Tokenizer")
_CATEGORIES = {  # the attributes that may list them
    "CategoryMapper": ("cats_strings", "cats_int64s"),
    "DictVectorizer": ("string_vocabulary", "int64_vocabulary"),
    "LabelEncoder": ("keys_strings", "keys_int64s", "keys_floats", "keys_tensor", "classes_strings"),
    "OneHotEncoder": ("cats_strings", "cats_int64s"),
    "TfIdfVectorizer": ("pool_strings", "pool_int64s"),
}
_WORDS_IN_A_TEXT, _WORDS_IN_A_RUN = 12, 3  # neighbours in a vocabulary make up its n-grams
_FAR_FROM_UNIT = 32  # arithmetic on each column counts as its scale if it expects values of this size


@dataclass
class Column:
    """What the graph says about one column."""

    categories: list[Any] = field(default_factory=list)
    is_closed: bool = False  # whether any other value is refused
    is_text: bool = False  # whether it is split into words, which are its categories
    thresholds: list[float] = field(default_factory=list)
    scale: tuple[float, float] | None = None  # the centre and the spread

    def draw(self, plain: Any, style: Style, random: np.random.RandomState) -> tuple[Any, str]:
        """Give values in place of the `plain` ones, and say what they follow. That is "" if they are the same."""
        if self.is_text and self.categories:
            starts = random.randint(len(self.categories), size=(plain.size, _WORDS_IN_A_TEXT // _WORDS_IN_A_RUN, 1))
            words = np.take(np.array(self.categories, object), starts + np.arange(_WORDS_IN_A_RUN), mode="wrap")
            return np.array([" ".join(text.flat) for text in words], object).reshape(plain.shape), "words"
        if self.categories:
            return random.choice(np.array(self.categories, object), plain.shape), "categories"
        if self.thresholds:
            cuts = np.unique(self.thresholds)
            edges = np.concatenate([cuts[:1] - 1 - abs(cuts[0]), cuts, cuts[-1:] + 1 + abs(cuts[-1])])
            between = (edges[1:] + edges[:-1]) / 2
            return random.choice(cuts if style is Style.TIES else between, plain.shape), "thresholds"
        if self.scale:
            return self.scale[0] + self.scale[1] * random.normal(size=plain.shape), "scales"
        return plain, ""


class _Trail(NamedTuple):
    """A tensor that holds columns of an input."""

    tensor: str
    columns: list[Column]  # along its last axis; one that came from elsewhere is a blank that nobody reads
    is_split: bool = False


def columns_of(name: str, width: int, uses: Uses, shape_of: ShapeOf, *, strings: bool) -> list[Column]:
    """Describe each of the `width` columns of an input, which holds `strings` or numbers."""
    columns = [Column() for _ in range(width)]
    waiting, seen = [_Trail(name, columns)], set[str]()
    while waiting:
        trail = waiting.pop()
        for use in uses.readers(trail.tensor):
            _note(use, trail, strings=strings)
            key = f"{use.node.output[:1]} {use.position}"
            if key not in seen and (passed := _passed_on(use, trail.columns, uses, shape_of)):
                seen.add(key)
                waiting.append(_Trail(use.node.output[0], passed, trail.is_split or use.operator in _SPLITS_TEXT))
    centre, spread = expected_scale(name, uses)
    if max(centre.size, spread.size) == width > 1 and np.max(abs(centre) + spread) > _FAR_FROM_UNIT:
        for column, *scale in zip(columns, np.resize(centre, width), np.resize(spread, width), strict=True):
            column.scale = scale[0], scale[1]
    return columns


def _passed_on(use: Use, columns: list[Column], uses: Uses, shape_of: ShapeOf) -> list[Column]:
    """Give the columns of a node's output, if it only moves them."""
    node, along_columns = use.node, attribute(use.node, "axis", 0) in (1, -1)
    if use.operator == "Concat" and along_columns:
        shapes = [shape_of(name) for name in node.input[: use.position]]
        return [Column() for shape in shapes if shape for _ in range(shape[-1])] + columns if all(shapes) else []
    if use.position:
        return []
    if use.operator == "ArrayFeatureExtractor" or (use.operator == "Gather" and along_columns):
        picked = uses.constant(node.input[1])
        return [] if picked is None else [columns[index % len(columns)] for index in picked.flat]
    if use.operator == "Slice" and len(node.input) == 4:
        start, end, axes = (uses.number(name) for name in node.input[1:])
        return columns[start:end] if axes in (1, -1) and None not in (start, end) else []
    return columns if use.operator in (*_KEEPS_COLUMNS, *_SPLITS_TEXT) else []


def _note(use: Use, trail: _Trail, *, strings: bool) -> None:
    """Add to the columns what a node says about them."""
    node, columns = use.node, trail.columns
    if use.operator in _CATEGORIES:
        known = [each for each in listed(node, *_CATEGORIES[use.operator]) if isinstance(each, str) == strings]
        for column in columns:
            if known and not column.is_closed:
                column.categories = [each for each in known if each == each]  # NaN may be a key
                column.is_closed = use.operator == "OneHotEncoder" and not attribute(node, "zeros", 1)
                column.is_text = trail.is_split
    elif use.operator == "Scaler":
        offsets, scales = (np.resize(listed(node, name), len(columns)) for name in ("offset", "scale"))
        for column, offset, scale in zip(columns, offsets, scales, strict=True):
            column.scale = offset, 1 / (scale or 1)
    elif use.operator.startswith("TreeEnsemble"):
        for feature, value, is_equality in _branches(use):
            if feature < len(columns) and np.isfinite(value):
                columns[feature].thresholds += [value]
                if is_equality and not columns[feature].is_closed:
                    columns[feature].categories += [value, value + 1]


def _branches(use: Use) -> Iterator[tuple[int, float, bool]]:
    """Yield the feature and the value of each branch of some trees, and whether it asks if they are equal."""
    values = listed(use.node, "nodes_values", "nodes_values_as_tensor", "nodes_splits")
    modes, features = listed(use.node, "nodes_modes"), listed(use.node, "nodes_featureids")
    for feature, value, mode in zip(features, values, modes, strict=False):
        if mode not in ("LEAF", 6):  # TreeEnsemble numbers its modes, and 6 asks for a member of a set
            yield feature, value, mode in ("BRANCH_EQ", "BRANCH_NEQ", 4, 5)


def expected_scale(name: str, uses: Uses) -> tuple[Any, Any]:
    """Give the centre and the spread of the values that a graph's first arithmetic turns into standard ones."""
    centre, spread = np.zeros(1), np.ones(1)
    while readers := [use for use in uses.readers(name) if use.operator != "Shape"]:
        use = readers[0]
        if use.operator in ("Add", "Mul") or (use.operator in ("Sub", "Div") and not use.position):
            constant = uses.constant(use.node.input[1 - use.position])
            if constant is None or (
                centre.size * spread.size > 1 and constant.size not in (1, centre.size, spread.size)
            ):
                break
            by = constant.astype(float).ravel()
            if not (by.size and np.isfinite(by).all() and (by.all() or use.operator in ("Add", "Sub"))):
                break
            if use.operator in ("Add", "Sub"):
                centre = centre + spread * (by if use.operator == "Sub" else -by)
            else:
                spread = spread * (by if use.operator == "Div" else 1 / by)
        elif use.operator not in ("Cast", "Identity", "Resize", "Transpose") or use.position:
            break
        name = use.node.output[0]
    return centre, abs(spread)


def takes_pixels(name: str, uses: Uses) -> bool:
    """Say whether a picture is first divided by about 255, or has the mean of such pixels taken off."""
    centre, spread = expected_scale(name, uses)
    return bool(np.all((centre > 64) & (centre < 192)) or np.all((spread > 48) & (spread <= 256)))
