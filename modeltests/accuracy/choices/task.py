"""Follow a target's own choices: judge each, then work out the outputs and the bounds that follow from them.

A bound that allows for a flipped near tie allows nearly anything. Once the CPU makes the same choices as the target,
nothing jumps, and the outputs can be held to their rounding alone.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx

from modeltests.accuracy.calibration.bounds import EQUAL
from modeltests.accuracy.calibration.draws import Draws
from modeltests.accuracy.calibration.emulator import Emulator
from modeltests.accuracy.calibration.formats import LAST_BIT
from modeltests.accuracy.calibration.judging import Bounds, check_calibrated
from modeltests.accuracy.choices.detectors import for_detections
from modeltests.accuracy.choices.finding import choices_in
from modeltests.accuracy.choices.judging import fault_in_choice
from modeltests.accuracy.comparing.elementwise import is_float
from modeltests.accuracy.comparing.outputs import Values, check_outputs, shaped_like
from modeltests.accuracy.comparing.values import compare
from modeltests.accuracy.reference.task import write_both
from modeltests.accuracy.validation import named_outputs
from modeltests.backends.ort.types import with_types
from modeltests.results.calibration import Bound, Calibration, Role, is_loose
from modeltests.results.records import OutputCheck, WrongNode
from modeltests.results.tolerances import Tolerance, Tolerances
from modeltests.suites.data.data_sets import DataSet, open_data_sets, read_signature
from modeltests.worker.graphs import OWN, Graph
from modeltests.worker.parts import Part, open_on_cpu
from modeltests.worker.tasks import FollowChoices, Followed, Progress


def follow_choices(task: FollowChoices, progress: Progress) -> Followed:
    """Make a check that suits the target's choices, and name any choice that is wrong."""
    progress(f"following the choices of {task.model}")
    signature, check = read_signature(task.model), task.check
    data_sets = open_data_sets(check.reference.data_sets, signature, cast_floats=check.cast_floats)
    reproduced = _cpu_gives_the_expected_outputs(task, data_sets)
    if not reproduced and check.reference.source != "stored":  # the CPU provider is wrong, so it is no guide
        return Followed(None)
    follower = _Follower(task, data_sets)
    folders, bounds, tolerances = [], [], check.tolerances
    for data in data_sets:
        outputs, own = follower.follow(data)
        folders.append(task.folder / "followed" / data.name)
        write_both(folders[-1], signature, data.inputs(), list(outputs.values()))
        bounds.append(own)
        tolerances = for_detections(tolerances, task.model, outputs, edges=False)
    # Stored outputs that the CPU does not give stay the expected ones, under the bounds that allow for no jump.
    reference = replace(check.reference, data_sets=tuple(folders)) if reproduced else check.reference
    names = (data.name for data in open_data_sets(reference.data_sets, signature))
    by_name = dict(zip(names, bounds, strict=True))
    calibration = Calibration(follower.precision, by_name, follower.graph.outputs, reproduced)
    followed = replace(check, reference=reference, tolerances=tolerances, calibration=calibration, role=Role.BOUND_ONLY)
    # The first draw had no other one to be told from.
    telling = follower.checks[1:] if reference.drawn and len(data_sets) > 1 else follower.checks
    proven = any(not each.weak for checks in telling for each in checks)
    return Followed(followed, follower.wrong, proven, any(is_loose(each) for checks in telling for each in checks))


def _cpu_gives_the_expected_outputs(task: FollowChoices, data_sets: list[DataSet]) -> bool:
    """Say whether the CPU provider may take the place of the expected outputs."""
    session = open_on_cpu(task.model, task.folder, shares_cores=True)
    for data in data_sets:
        expected = data.outputs()
        actual = named_outputs(data, session.run(data.inputs()), expected)
        tolerances = for_detections(Tolerances(), task.model, expected)
        if not all(each.passed for each in check_outputs(data.name, expected, actual, tolerances, summarise=False)):
            return False
    return True


class _Follower:
    """A model on the target, which shows its choices, and on the CPU, which is told them."""

    def __init__(self, task: FollowChoices, data_sets: list[DataSet]) -> None:
        self.graph = graph = Graph(task.model, task.folder / "choices", inline=True)
        typed = with_types(graph.whole(), graph.folder).graph
        graph.declare(typed.value_info)
        self._nodes, self._lowered_to = choices_in(typed), task.arithmetic.lowered_to
        self._choices = [node.output[-1] for node in self._nodes]
        read = dict.fromkeys(name for node in self._nodes for name in node.input if name in graph.maker)
        self._before = [name for name in read if name in graph.varying and name not in self._choices]
        inputs = dict.fromkeys(graph.inputs)
        shown = graph.stretch(
            range(len(graph.nodes)), inputs, dict.fromkeys([*graph.outputs, *self._before, *self._choices])
        )
        samples = [data.inputs() for data in data_sets]
        self._target = Part(shown, graph.folder, task.session, samples, conversion=task.conversion)
        told = graph.each_alone(inputs, dict.fromkeys(self._choices), also=[*graph.outputs, *read])
        self._told_inputs = [port.name for port in told.graph.input]
        self._names = [port.name for port in told.graph.output]
        self._emulator = Emulator(with_types(told, graph.folder), graph.folder, task.arithmetic)
        self.precision = self._emulator.coarsest.name
        self.wrong: list[WrongNode] = []
        self.checks: list[list[OutputCheck]] = []  # for each data set, of the values that were chosen from
        self._drawn, self._last_values = bool(task.check.reference.drawn), dict[str, Any]()

    def follow(self, data: DataSet) -> tuple[Values, list[Bound | None]]:
        """Judge the choices of one data set, and return the outputs that follow from them, with their bounds."""
        inputs = data.inputs()
        seen = inputs | self._target.run(inputs)
        fed = {name: seen[name] for name in self._told_inputs if name in seen}
        exact = dict(zip(self._names, self._emulator.exact(fed), strict=True))
        draws = Draws(exact, partial(self._emulator.named_draw, self._names, fed), dict.fromkeys(exact, Tolerance()))
        formats = dict(zip(self._names, self._emulator.output_formats, strict=True))
        bounds = {name: draws.bound(name, formats[name]) for name in [*self.graph.outputs, *self._before]}
        faults = self._check_values(data.name, exact, seen, bounds)
        for node in self._nodes:
            fault = next((faults[name] for name in node.input if name in faults), "") or self._fault(node, exact, seen)
            if fault:
                label = self.graph.label(self.graph.maker[node.output[-1]])
                self.wrong.append(WrongNode(data.name, label, node.op_type, fault))
        outputs = {name: self.graph.as_declared(name, exact[name]) for name in self.graph.outputs}
        return outputs, [bounds[name] for name in outputs]

    def _check_values(
        self, data_set: str, exact: Values, seen: Values, bounds: dict[str, Bound | None]
    ) -> dict[str, str]:
        """Hold the values that the target chose from to their bounds, and describe those that are wrong."""
        want = {name: exact[name].astype(seen[name].dtype) for name in self._before}
        got, rounding = {name: seen[name] for name in want}, Bounds(self.precision, bounds, Role.BOUND_ONLY)
        decoys = [shaped_like(want, self._last_values)] if self._drawn and self._last_values else []
        self.checks.append(check_calibrated(data_set, want, got, Tolerances(), rounding, decoys, summarise=False))
        self._last_values = want
        return {
            each.name: f"it was given a wrong '{each.name}': {each.message}"
            for each in self.checks[-1]
            if not each.passed
        }

    def _fault(self, node: onnx.NodeProto, exact: Values, seen: Values) -> str:
        def value(side: Values, name: str) -> Any:
            if name in self.graph.weights and name not in seen:
                return self.graph.weight(name)
            return side.get(name, exact.get(name, seen.get(name)))

        theirs, ours = ([value(side, name) for name in node.input] for side in (seen, exact))
        choice, own_choice = seen[node.output[-1]], exact[node.output[-1] + OWN].astype(seen[node.output[-1]].dtype)
        if node.op_type != "NonMaxSuppression" and choice.shape != own_choice.shape:
            return compare(own_choice, choice, EQUAL).worst
        if all(map(self._is_unrounded, ours, theirs)):  # then a tie is one that the specification decides
            return compare(own_choice, choice, EQUAL).worst
        held_in = self._lowered_to or theirs[0].dtype.name
        return fault_in_choice(node, theirs, choice, LAST_BIT.get(held_in, LAST_BIT["float32"]))

    def _is_unrounded(self, ours: Any, theirs: Any) -> bool:
        if ours is None or not is_float(ours.dtype):
            return True
        with np.errstate(over="ignore"):
            return np.array_equal(ours, theirs.astype(np.float16) if self._lowered_to else theirs)
