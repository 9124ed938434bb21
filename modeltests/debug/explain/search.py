"""The search itself: trace the error along the graph, test each node alone, and bisect where that hides the fault."""

import math
from bisect import bisect_left
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from modeltests.accuracy.comparing.values import compare
from modeltests.accuracy.nodes.tensors import alike, inputs_for, relative_error, under_the_targets_names
from modeltests.accuracy.nodes.walk import Walk
from modeltests.accuracy.reference.evaluator import independent_outputs
from modeltests.accuracy.validation import judge
from modeltests.backends.failures import Failure, kind_of
from modeltests.backends.session import ProviderLost, Session
from modeltests.common.errors import CaseError
from modeltests.debug.explain.tasks import Explain, Explanation, Expose, Step
from modeltests.debug.explain.wrong_nodes import WrongNodes
from modeltests.results.records import OutputCheck, WrongNode
from modeltests.results.tolerances import Tolerance
from modeltests.suites.data.data_sets import DataSet, as_float_type, open_data_sets, read_signature
from modeltests.suites.data.values import write_data_set
from modeltests.worker.graphs import Graph, Values
from modeltests.worker.parts import open_on_cpu, open_part
from modeltests.worker.tasks import Check, Progress, Reference

# The most that one sound node adds, as a share of its output's largest value.
_ROUNDING = {False: 2e-5, True: 5e-3}  # by whether it computes in TF32 or FP16
_MINOR = 0.1  # beside the worst node, one with less than this share of its error is not the cause


def explain(task: Explain, progress: Progress) -> Explanation:
    """Find where the target parts from the reference, and write the smallest model that shows it."""
    progress(f"loading {task.session.model}")
    found = _Search(task, progress).run()
    return replace(found, cause="base", sub_model_nodes=None, finding=None) if found.right == "new" else found


def expose(task: Expose, progress: Progress) -> list[str]:
    """Save every tensor of numbers that this build makes as a reference, and list their names. This is for `--base`."""
    progress(f"running {task.model} with every tensor exposed")
    (data,) = open_data_sets([task.data_set], read_signature(task.model))
    made = Walk(Graph(task.model, task.folder / "graph")).every_tensor(data.inputs())
    names = [name for name, value in made.items() if isinstance(value, np.ndarray) and value.dtype.kind in "biuf"]
    for number, name in enumerate(names):
        np.save(task.folder / f"{number}.npy", made[name])
    return names


def _read_exposed(folder: Path, names: list[str]) -> dict[str, Any]:
    return {name: np.load(folder / f"{number}.npy") for number, name in enumerate(names)}


def _is_the_runtimes(error: Exception) -> bool:
    """Say whether the runtime refused a model or failed on it, for a reason that a smaller model may show."""
    return not isinstance(error, CaseError | ProviderLost) and kind_of(error) is not Failure.OUT_OF_MEMORY


class _Search:
    _data: DataSet  # the one that is being explained

    def __init__(self, task: Explain, progress: Progress) -> None:
        self._task, self._progress = task, progress
        self._graph = Graph(task.session.model, task.session.scratch / "target")
        self._walk = Walk(self._graph, task.session, conversion=task.conversion)
        self._noise = _ROUNDING[task.reduced_precision]
        self._nodes, self._outputs_pass = WrongNodes(task, progress), False
        self._breaks = False  # whether the target gives an error, where the reference runs
        self._inputs: Values = {}
        self._fed: dict[str, Any] = {}  # the reference's tensors that the target has too, in the target's types
        self._reference: Values = {}

    def run(self) -> Explanation:
        """Compare every tensor. If the outputs still fail, test each node alone; if they now pass, bisect."""
        found = self._first_failure()
        if found.cause:
            return found
        graph = self._graph
        self._progress("running the reference with every tensor exposed")
        original = Graph(self._task.reference_model, graph.folder.with_name("reference"))
        inputs = inputs_for(self._inputs, self._task.reference_model, graph.inputs)
        self._reference = Walk(original).every_tensor(inputs)
        if self._task.base_tensors:
            self._reference = {**self._reference, **_read_exposed(*self._task.base_tensors)}
        expected = {name: self._reference[name] for name in original.outputs}
        self._reference = under_the_targets_names(self._reference, original, graph)
        # Beside a float model no quantised node is exact, so only the worst is blamed.
        minor = 1.0 if graph.is_quantised and not original.is_quantised else _MINOR
        self._progress("running the target with every tensor exposed")
        like = Walk(graph).every_tensor(self._inputs)  # for the tensors' types
        with np.errstate(over="ignore"):
            self._fed = {
                name: value.astype(like[name].dtype)
                for name, value in self._reference.items()
                if name in graph.maker and alike(value, like[name])
            }
        if not self._fed:
            return replace(found, cause="unknown")
        if self._breaks:
            return self._bisect(found, "error")
        seen = self._walk.every_tensor(self._inputs, like)
        if not self._outputs_pass and not self._failed_check(expected, self._renamed(seen, original.outputs)):
            return self._bisect(found, "fusion")
        self._progress("running each node on the reference's inputs")
        alone = self._walk.each_alone(self._inputs, self._fed)
        errors = {name: relative_error(self._reference[name], seen[name]) for name in graph.maker if name in self._fed}
        own = {name: relative_error(self._reference[name], alone[name]) for name in errors}
        growth = [self._step(name, errors[name], own[name]) for name in errors]
        return self._conclude(replace(found, growth=growth, tensors=len(graph.maker)), errors, own, minor)

    def _first_failure(self) -> Explanation:
        """Find the first data set that fails, and keep its inputs. Give a cause if there is no node to look for."""
        task, agreeing = self._task, list[tuple[DataSet, Values, str | None]]()
        signature, original = read_signature(task.session.model), read_signature(task.reference_model)
        reference = open_on_cpu(task.reference_model, task.session.scratch)
        names = [port.name for port in original.outputs]
        data_sets, session = open_data_sets(task.data_sets, signature, cast_floats=True), None
        for data in data_sets:
            self._progress(f"running {task.session.model} on {data.name}")
            self._data, self._inputs = data, data.inputs()
            answers = reference.run(inputs_for(self._inputs, task.reference_model, self._graph.inputs))
            expected = data.outputs() if task.base_tensors else dict(zip(names, answers, strict=True))
            try:
                session = session or self._open_whole(data_sets)
                actual = dict(zip(self._graph.outputs, session.run(dict(self._inputs)), strict=True))
            except Exception as error:
                if not _is_the_runtimes(error):
                    raise
                self._breaks = True
                return Explanation(data_set=data.name, mismatch=" ".join(str(error).split()))
            if failed := self._failed_check(expected, self._renamed(actual, names)):
                right = self._right_build(expected, actual) if task.base_tensors else None
                return Explanation(data_set=data.name, mismatch=f"{failed.name}: {failed.message}", right=right)
            failed = self._failed_check(data.outputs(), actual) if task.stored else None
            if task.deep or (failed and not agreeing):
                agreeing.append((data, actual, f"{failed.name}: {failed.message}" if failed else None))
        return self._beyond_the_reference(sorted(agreeing, key=lambda each: not each[2]))

    def _open_whole(self, data_sets: list[DataSet]) -> Session:
        request, inputs = self._task.session, [each.inputs() for each in data_sets]
        return open_part(request, request.model, inputs, conversion=self._task.conversion)

    def _beyond_the_reference(self, agreeing: list[tuple[DataSet, Values, str | None]]) -> Explanation:
        """Check the nodes where the target agrees with the reference, which may be wrong too.

        Each entry has a data set, the target's outputs, and how those differ from the stored ones.
        """
        for data, actual, mismatch in agreeing:
            self._data, self._inputs = data, data.inputs()
            if self._nodes.hidden_fault(data, partial(self._changed, actual)) or self._nodes.wrong_on(data):
                self._outputs_pass = True
                return Explanation(data_set=data.name, mismatch=mismatch or "the outputs pass, but a node is wrong")
            if mismatch:
                return Explanation("data", data_set=data.name, mismatch=mismatch)
        return Explanation("none")

    def _changed(self, actual: Values, exposed: Values) -> str | None:
        failed = self._failed_check(actual, {**actual, **exposed})
        return failed.name if failed else None

    def _right_build(self, base: Values, new: Values) -> str | None:
        if not (evaluated := independent_outputs(self._graph.path, self._inputs, self._graph.folder)):
            return None
        sides = {"base": base, "new": new}
        return next((side for side, outputs in sides.items() if not self._failed_check(evaluated, outputs)), None)

    def _conclude(
        self, found: Explanation, errors: dict[str, float], own: dict[str, float], minor: float
    ) -> Explanation:
        """Blame the first node that is wrong by itself, or else the rounding that has built up."""
        worst, graph = max(own.values(), default=0.0), self._graph
        faulty = [name for name, error in own.items() if error > self._noise and error >= minor * worst]
        if (self._outputs_pass or not faulty) and (wrong := self._nodes.wrong_on(self._data)):
            return self._blame_checked(found, wrong)
        if not faulty and max(errors.values()) <= self._noise / 100:
            return replace(found, cause="unknown")
        if faulty:
            name, index = faulty[0], graph.maker[faulty[0]]
            overflow = own[name] == math.inf and self._task.session.target.fp16
            others = [graph.label(graph.maker[other]) for other in faulty[1:] if graph.maker[other] != index]
            found = replace(found, cause="overflow" if overflow else "node", also=list(dict.fromkeys(others))[:10])
            if not (smallest := self._smallest(index)) and name in (wrong := self._nodes.wrong_on(self._data)):
                return self._blame_checked(found, {name: wrong[name]} | wrong)
            return self._blame(found, name, smallest)
        limit = max(self._noise, self._task.tolerances.of().rtol)
        name = next((name for name, error in errors.items() if error > limit), max(errors, key=errors.__getitem__))
        return self._blame(replace(found, cause="rounding"), name, self._smallest(None))

    def _blame_checked(self, found: Explanation, wrong: dict[str, WrongNode]) -> Explanation:
        """Blame the first of the nodes that the check of each node found wrong. They are keyed by their tensors."""
        (tensor, first), *others = wrong.items()
        if tensor in self._fed:  # or it lies inside a function, or only in the FP16 model
            found = self._blame(found, tensor, (0 if self._nodes.is_hidden else self._graph.maker[tensor], [tensor]))
        also = list(dict.fromkeys(each.node for _, each in others if each.node != first.node))[:10]
        found = replace(found, cause="node", node=first.node, op_type=first.operator, tensor=tensor, also=also)
        return replace(found, finding=first.message)

    def _bisect(self, found: Explanation, cause: str) -> Explanation:
        """Find the shortest stretch that goes wrong. Only its ends are exposed, so the fusions inside it stay."""
        self._progress("looking for the shortest stretch of nodes that goes wrong")
        graph, total = self._graph, len(self._graph.nodes)

        def fails(start: int, end: int) -> list[str]:
            values = self._run_stretch(start, end)
            noisy = [name for name in values if relative_error(self._reference[name], values[name]) > self._noise]
            return noisy or self._out_of_tolerance(values)

        if not fails(0, total):
            return replace(found, cause="unknown")
        end = 1 + bisect_left(range(1, total), True, key=lambda end: bool(fails(0, end)))
        start = bisect_left(range(1, end), True, key=lambda start: not fails(start, end))
        wrong = fails(start, end)
        needed, _ = graph.needed(start, wrong[:1], self._fed)
        indices = [index for index in needed if not graph.varying.isdisjoint(graph.nodes[index].output)]
        found = replace(found, cause=cause, nodes=[graph.label(index) for index in indices])
        first = next(filter(None, graph.nodes[indices[0]].output)) if indices else wrong[0]
        return self._blame(found, first, self._smallest(start, end))

    def _smallest(self, start: int | None, end: int | None = None) -> tuple[int, list[str]] | None:
        """Find the start and the wrong output of the shortest failing stretch from `start`, or else of such a tail."""
        self._progress("looking for the smallest model that still fails")
        total = len(self._graph.nodes)

        def fails(start: int, end: int) -> list[str]:
            return self._out_of_tolerance(self._run_stretch(start, end))

        if start is not None:
            end = end or start + 1
            if not fails(start, end) and fails(start, total):
                end += bisect_left(range(end, total), True, key=lambda end: bool(fails(start, end)))
            if wrong := fails(start, end):
                return start, wrong[:1]
        if not fails(0, total):
            return None
        tail = bisect_left(range(1, total), True, key=lambda start: not fails(start, total))
        return tail, fails(tail, total)[:1]

    def _blame(self, found: Explanation, tensor: str, smallest: tuple[int, list[str]] | None) -> Explanation:
        """Name the node that makes `tensor`, and write the smallest failing model with its data."""
        graph, index = self._graph, self._graph.maker[tensor]
        found = replace(found, node=graph.label(index), op_type=graph.nodes[index].op_type, tensor=tensor)
        if not smallest:
            return found
        model, inputs = self._cut(*smallest)
        folder = self._task.folder
        folder.mkdir()
        onnx.load_external_data_for_model(model, str(graph.folder))
        large = sum(len(tensor.raw_data) for tensor in model.graph.initializer) > 1 << 30
        onnx.save(model, str(folder / "model.onnx"), save_as_external_data=large, location="weights.bin")
        outputs = self._fed
        if self._outputs_pass and not self._nodes.is_hidden:  # the reference may have the fault too
            outputs = {**outputs, **(independent_outputs(folder / "model.onnx", inputs, graph.folder) or {})}
        for role, ports, values in (("input", model.graph.input, inputs), ("output", model.graph.output, outputs)):
            write_data_set(folder / "test_data_set_0", role, list(ports), [values[port.name] for port in ports])
        return replace(found, sub_model_nodes=len(model.graph.node))

    def _cut(self, start: int, outputs: list[str]) -> tuple[onnx.ModelProto, Values]:
        indices, names = self._graph.needed(start, outputs, self._fed)
        inputs = {name: self._fed[name] if name in self._fed else self._inputs[name] for name in names}
        return self._graph.stretch(indices, inputs, {name: self._fed[name] for name in outputs}), inputs

    def _run_stretch(self, start: int, end: int) -> Values:
        """Run these nodes on the target, given the reference's tensors, and return the tensors that leave them."""
        outputs = self._graph.leaving(start, end, self._fed)
        try:
            return self._walk.run(*self._cut(start, outputs)) if outputs else {}
        except Exception as error:
            if not (self._breaks and _is_the_runtimes(error)):
                raise
            return {name: self._fed[name][None] for name in outputs}  # a shape that no check passes

    def _out_of_tolerance(self, values: Values) -> list[str]:
        """Name the tensors that differ from the reference's by more than the case's `atol` and `rtol`."""
        usual = self._task.tolerances.of()
        tolerance = Tolerance(usual.atol, usual.rtol)
        return [name for name, value in values.items() if not compare(self._fed[name], value, tolerance).passed]

    def _renamed(self, values: Values, names: list[str]) -> dict[str, Any]:
        """Give the target's outputs the reference's names, by position where a converter has renamed them."""
        ours = self._graph.outputs
        return {name: values[name if set(names) <= set(ours) else own] for name, own in zip(names, ours, strict=False)}

    def _failed_check(self, expected: Values, actual: Values) -> OutputCheck | None:
        """Judge the outputs as a run would, and return the first check that fails."""
        tensors = [name for name in actual if isinstance(expected.get(name), np.ndarray)]
        cast = {**actual, **{name: as_float_type(actual[name], expected[name].dtype) for name in tensors}}
        task = self._task
        against = Check(Reference(task.data_sets, ""), task.tolerances, calibration=task.calibration, role=task.role)
        checks = judge(self._data, expected, cast, against, summarise=False)
        return next((check for check in checks if not check.passed), None)

    def _step(self, tensor: str, error: float, own: float) -> Step:
        index = self._graph.maker[tensor]
        finite = [each if each < math.inf else None for each in (error, own)]
        return Step(self._graph.label(index), self._graph.nodes[index].op_type, tensor, *finite)
