"""Draw the inputs that have a meaning: indices, positions, masks, lengths, switches and sizes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from modeltests.suites.inputs.edges import takes_a_masked_row
from modeltests.suites.inputs.numbers import Style
from modeltests.suites.inputs.roles import Kind, Role, setting_of
from modeltests.suites.inputs.sizes import Sizes
from modeltests.suites.inputs.uses import Use, Uses, attribute, table_of

_SMALL = 3  # a count that nothing else decides
_NEW_TOKENS = 8  # that a search adds


class Structure:
    """The meaningful inputs of one draw, which agree with its shapes and with each other."""

    def __init__(
        self,
        uses: Uses,
        sizes: Sizes,
        shape_of: Callable[[str], Sequence[int] | None],
        random: np.random.RandomState,
        *,
        has_cache: bool,
        odd: bool,
        vocabulary: int | None,
        style: Style,
    ) -> None:
        """`shape_of` gives any tensor's shape, where it is known. An `odd` draw has padding, and its switches off."""
        self._uses, self._sizes, self._shape_of, self._random = uses, sizes, shape_of, random
        self._has_cache, self._odd, self._vocabulary, self._style = has_cache, odd, vocabulary, style

    def draw(self, name: str, role: Role, shape: tuple[int, ...]) -> tuple[Any, str] | None:
        """Give an input's values and say what they are, or return None if nothing is known of them."""
        if role.kind is Kind.SWITCH:
            on = self._sizes.past > 0 if self._has_cache else not self._odd
            return np.full(shape, on), f"a switch that is {'on' if on else 'off'}"
        if role.kind is Kind.SETTING:
            value = self._setting(role.uses[0])
            return np.full(shape, value), f"the setting {value}"
        if role.kind is Kind.POSITION:
            places = (self._sizes.past + np.arange(shape[-1] if shape else 1)) % (self._rows(role.uses) or 1 << 62)
            return np.broadcast_to(places if shape else places[0], shape), f"positions from {self._sizes.past}"
        if role.kind is Kind.MASK:
            return self._mask(name, role, shape)
        if role.kind is Kind.LENGTH:
            length, count = self._length(name.lower(), role), math.prod(shape)
            if self._odd and count > 1 and not self._has_cache:  # the longest first, as a packed sequence needs
                return np.maximum(1, length - np.arange(count)).reshape(shape), f"lengths from {length} down"
            return np.full(shape, length), f"the length {length}"
        if role.kind is Kind.SIZE and (sizes := self._size(role.uses[0], math.prod(shape))) is not None:
            return np.resize(sizes, shape), f"a size for {role.uses[0].operator}"
        rows = self._rows(role.uses) if role.kind is Kind.INDEX else None
        rows = rows or (self._vocabulary if name.endswith("input_ids") else None)
        return self._indices(rows, role, shape) if rows else None

    def _setting(self, use: Use) -> float:
        prompt = 0 if attribute(use.node, "model_type", 0) else self._sizes.sequence  # only GPT's result starts with it
        known = {"max_length": prompt + _NEW_TOKENS, "num_beams": 2, "repetition_penalty": 1.25 if self._odd else 1}
        return known.get(setting_of(use), 1)

    def _rows(self, lookups: Sequence[Use]) -> int | None:
        """Count the rows of the smallest table that these nodes index."""
        counts = []
        for use in lookups:
            table = table_of(use)
            if use.operator == "OneHot":
                rows = self._uses.number(table)
            elif not (shape := self._shape_of(table)):
                rows = None
            elif use.operator.endswith("ND"):
                rows = min(shape[: (self._shape_of(use.node.input[1]) or shape)[-1]] or shape)
            else:
                axis = 1 if use.operator.endswith("Loss") else attribute(use.node, "gather_axis", 0)
                rows = shape[attribute(use.node, "axis", axis)]
            if rows:
                counts.append(max(1, rows - use.offset))
        return min(counts, default=None)

    def _indices(self, rows: int, role: Role, shape: tuple[int, ...]) -> tuple[Any, str]:
        scatters = [use for use in role.uses if use.operator.startswith("Scatter")]
        if self._style is Style.TIES and all(map(_reduces, scatters)):
            return self._random.choice([0, rows // 2, rows - 1], shape), f"repeated indices into {rows} rows"
        if scatters:  # two plain writes to a place may come in any order
            places = np.indices(shape).sum(0) if shape else 0
            return self._random.permutation(rows)[places % rows], f"different indices into {rows} rows"
        values = np.asarray(self._random.randint(0, rows, shape))
        if values.size > 2:
            values.flat[[1, 2]] = 0, rows - 1
        return values, f"indices into {rows} rows"

    def _mask(self, name: str, role: Role, shape: tuple[int, ...]) -> tuple[Any, str]:
        """Keep every token, or in an odd draw all but the last quarter. A decoder's newest tokens are never padding."""
        length = shape[-1] if shape else 1
        padding = length // 4 if self._odd and not self._has_cache else 0
        kept, text = np.broadcast_to(np.arange(length) < length - padding, shape or 1), f"{padding} padded"
        if self._style is Style.MASKED and takes_a_masked_row(name, role, self._uses):
            kept, text = kept.copy(), "a row wholly padded"
            kept[-1 if kept.ndim > 1 else ...] = False
        if role.uses:  # these add it to scores
            return np.where(kept, 0, -1e4).reshape(shape), f"a mask to add, with {text}"
        return (kept != ("padding" in name.lower())).reshape(shape), f"a mask, with {text}"

    def _length(self, name: str, role: Role) -> int:
        sizes = self._sizes
        for use in role.uses:
            if shape := self._shape_of(use.node.input[0]):
                return shape[attribute(use.node, "time_axis", attribute(use.node, "layout", 0))]
        if self._has_cache:  # GroupQueryAttention's seqlens_k is the last token's place
            if "past" in name:
                return sizes.past
            total = sizes.past + sizes.new
            return total - 1 if name == "seqlens_k" else total
        return sizes.sequence or 1

    def _size(self, use: Use, count: int) -> Any:
        """Give `count` numbers that suit the node, which takes them as a shape, a count or axes."""
        operator, position = use.operator, use.position
        data = list(self._shape_of(use.node.input[0]) or ())
        if operator == "Reshape":
            leading = data[: count - 1] if all(data) else []
            return [*leading, *[1] * (count - 1 - len(leading)), -1]
        if operator == "Expand":
            return [size if size > 1 else 2 for size in ([1] * count + data)[-count:]] if data else 1
        if operator in ("Resize", "Upsample") and position == len(use.node.input) - 1:
            scales = [1 if count > 2 and axis < 2 else 2 for axis in range(count)]
            return np.multiply(scales, data[-count:] or 1) if position == 3 else scales
        if operator == "Slice":
            return [0, _SMALL, np.arange(count), 1][position - 1]
        if operator == "Split" and data:
            total = data[attribute(use.node, "axis", 0)]
            return [len(part) for part in np.array_split(np.arange(total), count)]
        if operator == "TopK":
            return min(_SMALL, data[attribute(use.node, "axis", -1)]) if data else 1
        if operator == "Range":
            return [0, _SMALL, 1][position]
        if operator.startswith(("Reduce", "Unsqueeze", "CumSum")):
            return np.arange(count)
        return {"ConstantOfShape": _SMALL, "Loop": _SMALL, "OneHot": _SMALL, "Tile": 2, "Pad": 1}.get(operator)


def _reduces(scatter: Use) -> bool:
    return any(each.name == "reduction" and each.s != b"none" for each in scatter.node.attribute)
