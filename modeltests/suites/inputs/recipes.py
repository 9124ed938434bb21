"""Which draws a model gets, and what takes the place of one that its reference cannot run."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from modeltests.suites.data.values import dims_of
from modeltests.suites.inputs import edges
from modeltests.suites.inputs.drawing import Drawer, Recipe
from modeltests.suites.inputs.hints import hinted_shape
from modeltests.suites.inputs.numbers import Style
from modeltests.suites.inputs.roles import Kind
from modeltests.suites.inputs.sizes import CACHES, Scale, labels

RESIZED = "seed_2"  # the data set in which free dimensions have a second size
_USUAL = (Style.UNIT, Style.SIGNED, Style.NEGATIVE)
_FILLED = {"past": 8, "new": 1}  # one step of decoding
_FEWEST_ELEMENTS = 256  # in a draw of edge values, as far as a larger batch can give them
_MANY_ELEMENTS = 100_000  # a model whose inputs have more gets fewer further draws
_SECOND_SIZES = ((16, 160), (64, 448))  # a length and a picture's side: less, or else a multiple of the usual ones
_TABLE_ROWS = 64  # one row takes only one way through a tree
_OTHER_SCALES = {"larger_batch": Scale(3, 7, 96, past=5, new=3), "smallest": Scale(1, 1, 64, past=1, new=1)}


def usual(seed: int, batch: int = 1) -> list[Recipe]:
    """List the recipes for one of the usual draws: the wanted one first, and then ever tamer ones."""
    empty, filled = Scale(batch), Scale(batch, **_FILLED)
    scales = [filled, empty] if seed % len(_USUAL) else [empty, filled]
    wanted = Recipe(seed, _USUAL[seed % len(_USUAL)], scales[0])
    tame = [Recipe(seed, Style.UNIT, scale, bits=True) for scale in (*scales, Scale(batch, 8, 224, past=8, new=1))]
    return [wanted, replace(wanted, scale=scales[1]), *tame, replace(wanted, fitted=True)]


def planned(drawer: Drawer, batch: int | None, *, deep: bool) -> Iterator[tuple[str, list[Recipe]]]:
    """Yield the name of each data set, with the recipes to try for it. The first data set is the one that is timed."""
    yield "seed_0", usual(0, batch or 1)
    if drawer.ports:
        yield "seed_1", _fitted(usual(1, batch or 1))
        yield RESIZED, _fitted([*_resized(drawer, 2, batch), *usual(2, batch or 1)])
        if deep:
            yield from further(drawer, batch)


def _fitted(recipes: list[Recipe]) -> list[Recipe]:
    """Fit all but the tame recipes to the graph."""
    return [each if each.bits else replace(each, fitted=True) for each in recipes]


def _resized(drawer: Drawer, seed: int, batch: int | None) -> Iterator[Recipe]:
    """Yield recipes in which every free dimension has a second size, and then ones in which fewer have."""
    if not drawer.resize:
        return
    rows = _TABLE_ROWS if "ai.onnx.ml" in drawer.uses.operators.values() else 2
    first = batch or 1
    second = first if batch or _has_given_shapes(drawer) else rows
    scales = [Scale(second, *sizes, past=5, new=1) for sizes in (*_SECOND_SIZES, (32, 224), (8, 224))]
    scales += [Scale(first, *sizes, past=5, new=1) for sizes in _SECOND_SIZES]
    for scale in scales:
        yield Recipe(seed, Style.NEGATIVE, scale)
        yield Recipe(seed, Style.UNIT, scale, bits=True)


def _has_given_shapes(drawer: Drawer) -> bool:
    return any(hint.shape is not None or isinstance(hint.value, list) for hint in drawer.hints.values())


def further(drawer: Drawer, batch: int | None) -> Iterator[tuple[str, list[Recipe]]]:
    """Yield the data sets of `--deep`, less those that would show nothing new of this model."""
    scale = Scale(batch or 1, **_FILLED)
    batch = batch or (1 if _has_given_shapes(drawer) else None)
    shapes = drawer.sizes(scale).shapes
    elements = sum(map(math.prod, shapes.values()))
    is_large = sum(math.prod(shapes[name]) for name in shapes if drawer.roles[name].kind not in CACHES) > _MANY_ELEMENTS
    enough = replace(scale, batch=batch or math.ceil(_FEWEST_ELEMENTS / max(elements, 4)))
    for seed, style in _edge_styles(drawer, is_large=is_large):
        recipes = [Recipe(seed, style, each, fitted=style is Style.TIES) for each in (enough, scale)]
        yield style.name.lower(), recipes
    seen = [shapes, drawer.sizes(Scale(scale.batch)).shapes]
    for seed, (name, other) in enumerate(_OTHER_SCALES.items(), 7):
        other = replace(other, batch=batch or other.batch)
        scales = [each for each in (other, replace(other, side=224)) if drawer.sizes(each).shapes not in seen]
        seen += [drawer.sizes(each).shapes for each in scales]
        if scales and not (other.batch > scale.batch and is_large):
            styles = (Style.SIGNED, Style.UNIT)
            yield name, [Recipe(seed, style, each, fitted=True) for style in styles for each in scales]
    is_standard = not any(drawer.uses.operators.values())  # no other domain says what becomes of an empty tensor
    empty = replace(scale, batch=0)
    if is_standard and drawer.resize and not batch and drawer.sizes(empty).shapes != shapes:
        yield "empty", [Recipe(11, Style.SIGNED, empty)]


def _edge_styles(drawer: Drawer, *, is_large: bool) -> Iterator[tuple[int, Style]]:
    """Yield each style of values that some input can take, after its seed."""
    roles, uses = drawer.roles, drawer.uses
    has_data = any(role.kind is Kind.DATA for role in roles.values())
    if has_data and not is_large:
        yield 3, Style.ZEROS
    if has_data or any(use.operator.startswith("Scatter") for role in roles.values() for use in role.uses):
        yield 4, Style.TIES
    if any(role.may_be_huge for role in roles.values()):
        yield 5, Style.HUGE
    if any(edges.takes_a_large_mean(*each, uses) for each in roles.items()):
        yield 9, Style.LARGE_MEAN
    if edges.has_something_to_mask(roles, uses):
        yield 10, Style.MASKED


def has_plain_shapes(drawer: Drawer, inputs: Mapping[str, Any], batch: int) -> bool:
    """Say whether the shapes are those that follow from the ports and the hints alone.

    Earlier releases drew no others, so a history tells their timings from those of any other shapes by this.
    """
    named = dict[str, int]()
    for port in sorted(drawer.ports, key=lambda port: port.name not in drawer.hints):
        if not isinstance(value := inputs[port.name], np.ndarray):
            continue
        hint, dims = drawer.hints.get(port.name), dims_of(port.type)
        if not (plain := hint and hinted_shape(port, hint, batch)):
            image = [batch, 224 if dims and dims[-1] in (1, 3) else 3, 224, 224]
            free = image if len(dims or ()) == 4 else [batch, *[32] * len(dims or ())]
            plain = (
                [32] if dims is None else [size if dim is None else dim for dim, size in zip(dims, free, strict=False)]
            )
        names = labels(port.type) or [""] * len(plain)
        sizes = zip(names, plain, strict=True)
        if list(value.shape) != [named.setdefault(name, size) if name.isidentifier() else size for name, size in sizes]:
            return False
    return True
