"""Draw inputs for a model that has no test data. docs/inputs.md describes the draws."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import inliner

from modeltests.common.errors import CaseError
from modeltests.suites import model_file
from modeltests.suites.case import InputHint
from modeltests.suites.data.values import dims_of, dtype_of
from modeltests.suites.inputs import edges, numbers
from modeltests.suites.inputs.choices import Choices
from modeltests.suites.inputs.columns import Column, columns_of, takes_pixels
from modeltests.suites.inputs.hints import by_input, hinted_shape, hinted_values
from modeltests.suites.inputs.numbers import Style
from modeltests.suites.inputs.roles import Kind, Role, roles_of
from modeltests.suites.inputs.sizes import Scale, Sizes, labels
from modeltests.suites.inputs.structure import Structure
from modeltests.suites.inputs.uses import Uses

_WORDS = np.array(["alpha", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel"], object)
_ITEMS = 3  # in a sequence or a map
_MOST_COLUMNS = 1 << 14


@dataclass(frozen=True)
class Recipe:
    """How to make one draw. The same recipe always gives the same values."""

    seed: int
    style: Style = Style.UNIT
    scale: Scale = field(default_factory=Scale)
    bits: bool = False  # whether integers with no known meaning are only 0 or 1
    fitted: bool = False  # whether values follow the graph's own categories, words, thresholds and scales

    @property
    def is_rare(self) -> bool:
        """Whether many graphs have no answer for such a draw."""
        return self.style is Style.MASKED or not self.scale.batch


@dataclass(frozen=True)
class Draw:
    """A value for each input, and for each a few words on what it is."""

    inputs: dict[str, Any]
    described: dict[str, str]


class Drawer:
    """Draws the inputs of one model."""

    def __init__(
        self,
        model: onnx.ModelProto,
        hints: Mapping[str, InputHint] | None = None,
        dims: Mapping[str, int] | None = None,
        config: Mapping[str, int] | None = None,
        *,
        resize: bool = True,
    ) -> None:
        """Take a model, whose large weights need no values. `dims` has the sizes of named dimensions."""
        model = inliner.inline_local_functions(model) if model.functions else model
        weights = {tensor.name for tensor in model.graph.initializer}
        weights |= {tensor.values.name for tensor in model.graph.sparse_initializer}
        self.model, self.ports = model, [port for port in model.graph.input if port.name not in weights]
        self.uses, self.dims, self.config = Uses(model), dims or {}, config or {}
        self.hints, self.roles = by_input(hints or {}, self.ports), roles_of(self.ports, self.uses)
        self.has_cache = any(role.kind is Kind.CACHE for role in self.roles.values())
        self.resize = resize

    @classmethod
    def of(cls, path: Path, choices: Choices) -> "Drawer":
        """Read a model, to draw its inputs with these choices."""
        return cls(
            model_file.load(path, weights=False), choices.hints, choices.dims, choices.config, resize=choices.resize
        )

    def free_sizes(self, inputs: Mapping[str, Any]) -> dict[str, int]:
        """Give the size that each free dimension has in a draw. One with no name is called `INPUT[AXIS]`."""
        sizes = {}
        for port in self.ports:
            for axis, (dim, label) in enumerate(zip(dims_of(port.type) or (), labels(port.type), strict=True)):
                if dim is None:
                    sizes[label or f"{port.name}[{axis}]"] = inputs[port.name].shape[axis]
        return sizes

    def sizes(self, scale: Scale) -> Sizes:
        """Solve the shapes at this scale. A hint's shape sets the names in it for all inputs, and `dims` wins."""
        named, given = dict(self.dims), {}
        for port in (port for port in self.ports if port.name in self.hints):
            if (shape := hinted_shape(port, self.hints[port.name], scale.batch)) is not None:
                names = labels(port.type) or [""] * len(shape)
                given[port.name] = [self.dims.get(name, size) for name, size in zip(names, shape, strict=True)]
                named = {name: size for name, size in zip(names, shape, strict=True) if name} | named
        return Sizes(self.ports, self.roles, self.uses, self.config, scale, named, given)

    def draw(self, recipe: Recipe) -> Draw:
        """Draw every input. Raises CaseError."""
        one, inputs, described = _OneDraw(self, recipe), {}, {}
        for port in self.ports:
            try:
                inputs[port.name], described[port.name] = one.value(port)
            except (KeyError, TypeError, ValueError, OverflowError, IndexError) as error:
                remedy = f"Check its list entry: {error}" if port.name in self.hints else "Give it test data"
                raise CaseError(f"no values can be drawn for input '{port.name}'. {remedy}.") from error
        return Draw(inputs, described)


class _OneDraw:
    def __init__(self, drawer: Drawer, recipe: Recipe) -> None:
        self._drawer, self._recipe, self._sizes = drawer, recipe, drawer.sizes(recipe.scale)
        self._random = np.random.RandomState(recipe.seed)  # numpy promises that this stream never changes
        facts: dict[str, Any] = {"has_cache": drawer.has_cache, "vocabulary": drawer.config.get("vocab_size")}
        self._structure = Structure(
            drawer.uses,
            self._sizes,
            self._shape_of,
            self._random,
            odd=bool(recipe.seed % 2),
            style=recipe.style,
            **facts,
        )
        self._columns: dict[str, list[Column]] = {}
        self._fitted = recipe.fitted or self._refuses_plain_values()

    def _refuses_plain_values(self) -> bool:
        """Say whether an encoder takes only its own categories, and 0 and 1 are not among them."""
        ports = self._drawer.ports if "OneHotEncoder" in self._drawer.uses.operators else []
        columns = (column for port in ports for column in self._columns_of(port))
        return any(column.is_closed and not {0, 1} <= set(column.categories) for column in columns)

    def _columns_of(self, port: onnx.ValueInfoProto) -> list[Column]:
        """Describe the columns of a table. Any other tensor counts as one column."""
        if port.name not in self._columns and (shape := self._sizes.shapes.get(port.name)) is not None:
            width = shape[1] if len(shape) == 2 and 0 < shape[1] <= _MOST_COLUMNS else 1
            strings = dtype_of(port.type).kind == "O"
            self._columns[port.name] = columns_of(port.name, width, self._drawer.uses, self._shape_of, strings=strings)
        return self._columns.get(port.name, [])

    def value(self, port: onnx.ValueInfoProto) -> tuple[Any, str]:
        if not port.type.HasField("tensor_type"):
            return self._map(port) or self._container(
                port.type
            ), f"a {str(port.type.WhichOneof('value')).removesuffix('_type')}"
        shape, dtype = self._sizes.shapes[port.name], dtype_of(port.type)
        hint, role = self._drawer.hints.get(port.name), self._drawer.roles[port.name]
        if hint and not (hint.value is None and hint.range is None):
            values, text = hinted_values(hint, shape, dtype, self._random), "as its list entry says"
        else:
            values, text = self._structure.draw(port.name, role, shape) or self._data(port, role, shape)
        guessed = " (it declares no rank)" if dims_of(port.type) is None and not (hint and hint.shape) else ""
        return np.array(values, order="C").astype(dtype), f"{dtype.name}{list(shape)}{guessed}, {text}"

    def _data(self, port: onnx.ValueInfoProto, role: Role, shape: tuple[int, ...]) -> tuple[Any, str]:
        """Draw an input that is no part of the structure, fitted to the graph if the recipe says so."""
        uses, style, dtype = self._drawer.uses, self._recipe.style, dtype_of(port.type)
        if style is Style.LARGE_MEAN and not edges.takes_a_large_mean(port.name, role, uses):
            style = Style.SIGNED
        values, text = self._plain(role, shape, dtype, style)
        if style is Style.MASKED and dtype.kind == "f" and edges.takes_masked_scores(port.name, role, uses):
            whole_rows = edges.takes_a_masked_row(port.name, role, uses)
            return numbers.masked(values, whole_rows=whole_rows).reshape(shape), style.value
        if not self._fitted or role.kind not in (Kind.DATA, Kind.BITS) or style is Style.LARGE_MEAN:
            return values, text
        if len(shape) > 2 and dtype.kind == "f":
            is_picture = {1, 3, 4} & {shape[-1], shape[-3]} and takes_pixels(port.name, uses)
            return (self._random.randint(0, 256, shape), "pixels from 0 to 255") if is_picture else (values, text)
        columns = self._columns_of(port)
        if dtype.kind != "f":  # only floats are rescaled
            columns = [replace(column, scale=None) for column in columns]
        plain = np.reshape(values, (-1, len(columns))).T
        drawn = [column.draw(each, style, self._random) for column, each in zip(columns, plain, strict=True)]
        if not (followed := sorted({what for _, what in drawn if what})):
            return values, text
        return np.stack([each for each, _ in drawn], 1).reshape(shape), f"by the graph's own {' and '.join(followed)}"

    def _map(self, port: onnx.ValueInfoProto) -> dict[Any, Any] | None:
        """Draw a map whose keys are those that the graph looks for, if it says which."""
        if not (self._fitted and port.type.HasField("map_type")):
            return None
        strings = port.type.map_type.key_type == onnx.TensorProto.STRING
        (column,) = columns_of(port.name, 1, self._drawer.uses, self._shape_of, strings=strings)
        return {key: self._container(port.type.map_type.value_type).flat[0] for key in column.categories}

    def _plain(self, role: Role, shape: tuple[int, ...], dtype: np.dtype[Any], style: Style) -> tuple[Any, str]:
        random = self._random
        if dtype.kind == "O":
            return random.choice(_WORDS, shape), "words"
        if dtype.kind not in "biu":
            if role.kind in (Kind.POSITIVE, Kind.SIZE) or "int" in dtype.name:
                return random.uniform(0.1, 2, shape), "positive"
            return numbers.floats(style, shape, random)
        if role.kind is Kind.POSITIVE:
            return random.randint(1, 5, shape), "from 1 to 4"
        if role.kind is Kind.DATA and dtype.kind != "b" and not self._recipe.bits:
            style = Style.SIGNED if style is Style.HUGE and not role.may_be_huge else style
            return numbers.integers(style, shape, dtype, random)
        values = np.asarray(random.randint(0, 2, shape))
        values.flat[:1] = (self._recipe.seed + 1) % 2  # so that two seeds differ even in a tensor of one element
        return values, "0 or 1"

    def _container(self, kind: onnx.TypeProto) -> Any:
        if kind.HasField("optional_type"):
            return self._container(kind.optional_type.elem_type)
        if kind.HasField("sequence_type"):
            return [self._container(kind.sequence_type.elem_type) for _ in range(_ITEMS)]
        if kind.HasField("map_type"):
            keys = _WORDS[:_ITEMS] if kind.map_type.key_type == onnx.TensorProto.STRING else range(_ITEMS)
            return {key: self._container(kind.map_type.value_type).flat[0] for key in keys}
        values, _ = self._plain(Role(), self._sizes.of(kind), dtype_of(kind), self._recipe.style)
        return np.asarray(values).astype(dtype_of(kind))

    def _shape_of(self, name: str) -> Sequence[int] | None:
        known = self._sizes.shapes.get(name) or self._drawer.uses.weight_shape(name)
        return known or self._inferred.get(name)

    @cached_property
    def _inferred(self) -> dict[str, list[int]]:
        """The shapes of the inner tensors, as far as they follow from those of the inputs."""
        model = onnx.ModelProto.FromString(self._drawer.model.SerializeToString())
        del model.graph.value_info[:]
        for port in (port for port in model.graph.input if port.name in self._sizes.shapes):
            element = port.type.tensor_type.elem_type
            port.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, self._sizes.shapes[port.name]))
        with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        shapes = {port.name: dims_of(port.type) or [None] for port in model.graph.value_info}
        return {name: [dim or 0 for dim in dims] for name, dims in shapes.items() if None not in dims}
