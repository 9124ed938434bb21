"""If, Loop and Scan. Each takes its inputs and attributes as a definition does, with a function for each body."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from modeltests.accuracy.reference.definitions import NoOpinion

Body = Callable[..., list[Any]]


def _if(condition: Any, *, then_branch: Body, else_branch: Body) -> list[Any]:
    return then_branch() if condition.item() else else_branch()


def _loop(most: Any = None, condition: Any = None, *state: Any, body: Body) -> list[Any]:
    going_on = np.array(True) if condition is None else condition
    steps: list[list[Any]] = []
    while going_on.item() and (most is None or len(steps) < most.item()):
        going_on, *made = body(np.array(len(steps), np.int64), going_on, *state)
        if condition is None and not going_on.item():
            raise NoOpinion("it is unclear whether a body may end a loop that has no condition")
        state = tuple(made[: len(state)])
        steps.append(made[len(state) :])
    return [*state, *map(np.stack, zip(*steps, strict=True))]


def _scan(
    *inputs: Any,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Any]:
    state, scanned = list(inputs[:-num_scan_inputs]), list(inputs[-num_scan_inputs:])
    for number, axis in enumerate(scan_input_axes):
        scanned[number] = np.moveaxis(scanned[number], axis, 0)
    steps = []
    for items in zip(*_directed(scanned, scan_input_directions), strict=True):
        made = body(*state, *map(np.asarray, items))
        state = made[: len(state)]
        steps.append(made[len(state) :])
    stacked = _directed([np.stack(each) for each in zip(*steps, strict=True)], scan_output_directions)
    for number, axis in enumerate(scan_output_axes):
        stacked[number] = np.moveaxis(stacked[number], 0, axis)
    return [*state, *stacked]


def _directed(tensors: list[Any], backwards: Sequence[int]) -> list[Any]:
    return [each[::-1] if backwards and backwards[number] else each for number, each in enumerate(tensors)]


CONTROL_FLOW: dict[str, Callable[..., list[Any]]] = {"If": _if, "Loop": _loop, "Scan": _scan}
