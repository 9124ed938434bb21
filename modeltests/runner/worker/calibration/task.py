"""Calibrate a case: emulate a target's rounding on each data set, and bound each output."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from modeltests.accuracy.bounds import ANY_FLOAT, EQUAL, STORED_LIMIT, error_of, excess, floats_of, magnitudes
from modeltests.accuracy.compare import compare
from modeltests.accuracy.elementwise import Tensor
from modeltests.accuracy.fills import with_expected_fills
from modeltests.accuracy.outputs import Values, clamped
from modeltests.backends.ort.types import with_types
from modeltests.common.errors import CaseError
from modeltests.results.calibration import Bound, Calibration
from modeltests.results.tolerances import TABLES, Tolerance
from modeltests.runner.tasks import Calibrate
from modeltests.runner.worker.calibration.draws import Draws
from modeltests.runner.worker.calibration.emulator import Emulator
from modeltests.runner.worker.graphs import Graph
from modeltests.runner.worker.progress import Progress
from modeltests.suites.compiled import require_plain
from modeltests.suites.data.data_sets import open_data_sets, read_signature


def calibrate(task: Calibrate, progress: Progress) -> Calibration:
    """Bound every output of every data set. Raises an error if the model cannot be emulated."""
    progress("emulating its rounding")
    require_plain(task.model, "emulated", "Put its original beside it, or name that with original_path in a model list")
    data_sets = open_data_sets(task.reference.data_sets, read_signature(task.model), cast_floats=True)
    graph = Graph(task.model, task.folder / "graph", inline=True)
    model, names = with_types(graph.whole(), graph.folder), graph.outputs
    emulator, rules = Emulator(model, graph.folder, task.arithmetic), {name: task.tolerances.of(name) for name in names}
    bounds, stored = {}, _StoredOutputs(rules, allowed=task.reference.source == "stored")
    for data in data_sets:
        inputs = data.inputs()
        exact = dict(zip(names, emulator.exact(inputs), strict=True))
        draws, expected = Draws(exact, partial(_draw, emulator, names, inputs), rules), data.outputs()
        if data is data_sets[0] and not compare(list(exact.values()), emulator.exact(inputs), EQUAL).passed:
            raise CaseError("its outputs change from run to run")  # not tried sooner: the seeds 0 and 1 draw alike
        if task.reference.source == "stored":
            draws.allow_for(expected)
        bounds[data.name] = [
            draws.bound(name, held_in, stored.offset(name, exact[name], expected.get(name)))
            for name, held_in in zip(names, emulator.output_formats, strict=True)
        ]
    precision = emulator.coarsest.name
    if task.find_overflows:
        limited = Emulator(model, graph.folder, task.arithmetic, overflow=True)
        bounds = {data.name: _with_overflows(emulator, limited, data.inputs(), bounds[data.name]) for data in data_sets}
    return Calibration(precision, bounds, names, stored.reproduced)


def _draw(emulator: Emulator, names: list[str], inputs: Values, number: int, gain: float) -> Values | None:
    outputs = emulator.attempt(inputs, number, gain)
    return dict(zip(names, outputs, strict=True)) if outputs else None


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


class _StoredOutputs:
    """How far the expected outputs lie from the CPU's. Another framework or another machine may have made them."""

    def __init__(self, rules: Mapping[str, Tolerance], *, allowed: bool) -> None:
        """Unless a distance is `allowed`, it is only noted: another build made them, and it may be a fault."""
        self._rules, self._allowed, self.reproduced = rules, allowed, True

    def offset(self, name: str, exact: Any, expected: Any) -> Tensor | None:
        """Return each element's distance, or None if that is so large that the CPU provider may be at fault."""
        rule = self._rules[name]
        ours, theirs = floats_of(clamped(exact) if rule.post_processing else exact), floats_of(expected)
        if rule.compare in TABLES or ours is None or theirs is None or ours.size != theirs.size:
            return None
        distance, size = error_of(ours, with_expected_fills(ours, theirs)), magnitudes(ours)
        if (distance > STORED_LIMIT * np.minimum(1 + size, size.max(initial=0))).any():
            self.reproduced = False
            return None
        return distance if self._allowed else None
