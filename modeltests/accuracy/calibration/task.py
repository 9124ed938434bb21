"""Calibrate a case: emulate a target's rounding on each data set, and bound each output."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from modeltests.accuracy.calibration.bounds import (
    ANY_FLOAT,
    EQUAL,
    STORED_LIMIT,
    error_of,
    excess,
    floats_of,
    is_repeated,
)
from modeltests.accuracy.calibration.draws import Draws
from modeltests.accuracy.calibration.emulator import Emulator
from modeltests.accuracy.choices.detectors import for_detections
from modeltests.accuracy.choices.finding import chosen_outputs
from modeltests.accuracy.comparing.elementwise import Tensor, pieces
from modeltests.accuracy.comparing.fills import fills_among_values, with_expected_fills, without_fills
from modeltests.accuracy.comparing.outputs import Values, clamped
from modeltests.accuracy.comparing.values import compare
from modeltests.backends.ort.types import with_types
from modeltests.common.errors import CaseError
from modeltests.results.calibration import VARIES, Bound, Calibration
from modeltests.results.tolerances import TABLES, Tolerance
from modeltests.suites.compiled import require_plain
from modeltests.suites.data.data_sets import DataSet, open_data_sets, read_signature
from modeltests.worker.graphs import Graph, may_be_random
from modeltests.worker.tasks import Calibrate, Progress

_LARGE_BYTES = 32 << 20  # of a data set


def calibrate(task: Calibrate, progress: Progress) -> Calibration:
    """Bound every output of every data set. Raises an error if the model cannot be emulated."""
    progress("emulating its rounding")
    require_plain(task.model, "emulated", "Put its original beside it, or name that with original_path in a model list")
    data_sets = open_data_sets(task.reference.data_sets, read_signature(task.model), cast_floats=True)
    graph = Graph(task.model, task.folder / "graph", inline=True)
    model, names = with_types(graph.whole(), graph.folder), graph.outputs
    emulator = Emulator(model, graph.folder, task.arithmetic, large=task.reference.largest_bytes() > _LARGE_BYTES)
    stored = StoredOutputs(allowed=task.reference.source == "stored")
    _require_repeats(emulator, data_sets[0].inputs(), is_random=may_be_random(graph.nodes))
    bounds = {data.name: _bounds(task, emulator, names, data, stored) for data in data_sets}
    precision = emulator.coarsest.name
    if task.find_overflows:
        limited = Emulator(model, graph.folder, task.arithmetic, overflow=True)
        bounds = {data.name: _with_overflows(emulator, limited, data.inputs(), bounds[data.name]) for data in data_sets}
    return Calibration(precision, bounds, names, stored.reproduced, chosen=chosen_outputs(model.graph))


def _require_repeats(emulator: Emulator, inputs: Values, *, is_random: bool) -> None:
    """Raise CaseError if the outputs vary between calls, since the bounds would then allow for that."""
    first = emulator.exact(inputs)
    if not is_random:
        if not all(map(is_repeated, first, emulator.exact(inputs))):
            raise CaseError(VARIES)
    elif not all(compare(first, emulator.exact(inputs), EQUAL).passed for _ in range(2)):  # seeds 0 and 1 draw alike
        raise CaseError("its outputs change from run to run")


def _bounds(
    task: Calibrate, emulator: Emulator, names: list[str], data: DataSet, stored: "StoredOutputs"
) -> list[Bound | None]:
    """Bound each output of one data set."""
    inputs = data.inputs()
    exact = dict(zip(names, emulator.exact(inputs), strict=True))
    tolerances = for_detections(task.tolerances, task.model, data.outputs())
    rules = {name: tolerances.of(name) for name in names}
    draws = Draws(exact, partial(emulator.named_draw, names, inputs), rules)
    expected = data.outputs()
    if stored.allowed:
        draws.allow_for(expected)
    return [
        draws.bound(name, held_in, stored.if_near(rules[name], exact[name], expected.get(name)))
        for name, held_in in zip(names, emulator.output_formats, strict=True)
    ]


def _with_overflows(
    emulator: Emulator, limited: Emulator, inputs: Values, bounds: list[Bound | None]
) -> list[Bound | None]:
    """Mark the outputs that FP16's range spoils: by a value that turns infinite, or by a weight that is clamped."""

    def is_spoilt(bound: Bound | None, rounded: Any, within_range: Any) -> bool:
        within_range = with_expected_fills(rounded, within_range)
        if not compare(rounded, within_range, ANY_FLOAT).passed:
            return True
        want, got = floats_of(rounded), floats_of(within_range)
        return want is not None and got is not None and bool(bound and excess(want, got, bound.bands).share > 1)

    outputs = zip(bounds, emulator.draw(inputs, 0), limited.draw(inputs, 0), strict=True)
    return [replace(each[0] or Bound(), overflows=True) if is_spoilt(*each) else each[0] for each in outputs]


class StoredOutputs:
    """How far the expected outputs lie from the CPU's. Another framework or another machine may have made them."""

    def __init__(self, allowed: bool) -> None:
        """Unless a distance is `allowed`, it is only noted: another build made them, and it may be a fault."""
        self.allowed, self.reproduced = allowed, True

    def if_near(self, rule: Tolerance, exact: Any, expected: Any) -> Tensor | None:
        """Return an expected output as one row, or None if it is so far off that the CPU provider may be at fault."""
        ours, theirs = floats_of(clamped(exact) if rule.post_processing else exact), floats_of(expected)
        if rule.compare in TABLES or ours is None or theirs is None or ours.size != theirs.size:
            return None
        theirs = with_expected_fills(ours, theirs)
        values = without_fills(fills_among_values(ours), ours)
        largest = compare(values, values, EQUAL).largest or 0.0
        for (_, want, got), (_, value, _) in zip(pieces(ours, theirs), pieces(values, values), strict=True):
            if (error_of(want, got) > STORED_LIMIT * np.minimum(1 + np.abs(value, dtype=np.float64), largest)).any():
                self.reproduced = False
                return None
        return theirs if self.allowed else None
