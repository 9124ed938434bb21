"""Which draws a model gets, and what takes the place of one that its reference cannot run."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from modeltests.suites.data.values import dims_of
from modeltests.suites.inputs.drawing import Drawer, Recipe
from modeltests.suites.inputs.hints import hinted_shape
from modeltests.suites.inputs.numbers import Style
from modeltests.suites.inputs.sizes import Scale, labels

_USUAL = (Style.UNIT, Style.SIGNED, Style.NEGATIVE)
_FILLED = {"past": 8, "new": 1}  # one step of decoding
_FEWEST_ELEMENTS = 256  # in a draw of edge values, as far as a larger batch can give them
_OTHER_SCALES = {"larger_batch": Scale(3, 7, 96, past=5, new=3), "smallest": Scale(1, 1, 64, past=1, new=1)}


def usual(seed: int, batch: int = 1) -> list[Recipe]:
    """List the recipes for one of the usual draws: the wanted one first, and then ever tamer ones."""
    empty, filled = Scale(batch), Scale(batch, **_FILLED)
    scales = [filled, empty] if seed % len(_USUAL) else [empty, filled]
    wanted = Recipe(seed, _USUAL[seed % len(_USUAL)], scales[0])
    tame = [Recipe(seed, Style.UNIT, scale, bits=True) for scale in (*scales, Scale(batch, 8, 224, past=8, new=1))]
    return [wanted, replace(wanted, scale=scales[1]), *tame]


def planned(drawer: Drawer, batch: int | None, *, deep: bool) -> Iterator[tuple[str, list[Recipe]]]:
    """Yield the name of each data set, with the recipes to try for it. The first data set is the one that is timed."""
    for seed in range(len(_USUAL) if drawer.ports else 1):
        yield f"seed_{seed}", usual(seed, batch or 1)
    if not (deep and drawer.ports):
        return
    scale, styles = Scale(batch or 1, **_FILLED), [Style.ZEROS, Style.TIES]
    if any(role.may_be_huge for role in drawer.roles.values()):
        styles.append(Style.HUGE)
    elements = sum(map(math.prod, drawer.sizes(scale).shapes.values()))
    enough = replace(scale, batch=batch or math.ceil(_FEWEST_ELEMENTS / max(elements, 4)))
    for seed, style in enumerate(styles, len(_USUAL)):
        yield style.name.lower(), [Recipe(seed, style, enough), Recipe(seed, style, scale)]
    seen = [drawer.sizes(each).shapes for each in (scale, Scale(batch or 1))]
    for seed, (name, other) in enumerate(_OTHER_SCALES.items(), 7):
        other = replace(other, batch=batch or other.batch)
        scales = [each for each in (other, replace(other, side=224)) if drawer.sizes(each).shapes not in seen]
        seen += [drawer.sizes(each).shapes for each in scales]
        if scales:
            yield name, [Recipe(seed, style, each) for style in (Style.SIGNED, Style.UNIT) for each in scales]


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
