"""Make the answers for a model that has no stored outputs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from modeltests.accuracy.choices.finding import outputs_that_jump
from modeltests.accuracy.reference.answers import summarise_answer
from modeltests.accuracy.reference.draws import Answered, Attempts, EarlierCallFailed, Run
from modeltests.accuracy.reference.evaluator import independent_outputs
from modeltests.backends.failures import Failure, kind_of, lacks_a_provider
from modeltests.backends.session import Session
from modeltests.common.codec import digest
from modeltests.common.errors import CaseError
from modeltests.common.files import sha256
from modeltests.results.records import Answer, Drawn
from modeltests.results.run import SELF_CHECKED
from modeltests.suites import compiled
from modeltests.suites.data.data_sets import DataSet, Signature, files, open_data_sets, read_signature
from modeltests.suites.data.layout import DRAWN
from modeltests.suites.data.values import write_data_set
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.recipes import further, has_plain_shapes, planned
from modeltests.suites.inputs.sizes import batched_inputs, with_batch
from modeltests.suites.ort_format import is_ort
from modeltests.suites.state.draws import StateDrawer
from modeltests.suites.state.finding import find_state
from modeltests.worker.parts import open_on_cpu
from modeltests.worker.tasks import MakeReference, Progress, Reference

_ANSWERS_KEPT = 3  # data sets


def make_reference(task: MakeReference, progress: Progress) -> Reference:
    """Write the CPU's answers for the stored inputs, or for drawn ones."""
    progress(f"loading {task.model} for the CPU reference")
    signature, session = read_signature(task.model), _on_the_cpu(task)

    def run(name: str, inputs: dict[str, Any]) -> list[Any]:
        progress(f"running {task.model} on {name} for the CPU reference")
        return session.run(inputs)

    draws = task.further or not task.data_sets
    made = (_drawn_reference if draws else _reference_for_stored)(task, signature, run)
    made = replace(made, answers=list(_answers(task.model, signature, made)))
    return replace(made, warnings=[*made.warnings, SELF_CHECKED]) if is_ort(task.model) else made


def _answers(model: Path, signature: Signature, made: Reference) -> Iterator[Answer]:
    jumping = outputs_that_jump(model)
    for data in open_data_sets(made.data_sets, signature)[:_ANSWERS_KEPT]:
        inputs = digest([sha256(path) for path in files(data.folder, "input")])[:16]
        for name, value in data.outputs().items():
            if answer := summarise_answer(data.name, name, inputs, value, jumps=name in jumping):
                yield answer


def _on_the_cpu(task: MakeReference) -> Session:
    try:
        return open_on_cpu(task.model, task.folder)
    except Exception as error:
        if not (lacks_a_provider(error) and (form := compiled.form_of(task.model))):
            raise
        lack = f"{task.model} is {form}, and the CPU cannot run it to make a reference"
        raise CaseError(f"{lack}. {compiled.how_to_give_a_reference(task.model)}.") from error


def _reference_for_stored(task: MakeReference, signature: Signature, run: Run) -> Reference:
    stored, folders = open_data_sets(task.data_sets, signature), []
    for name, inputs in _stored_inputs(stored, signature, task.batch):
        folders.append(task.folder / name.removesuffix(".npz"))
        write_both(folders[-1], signature, inputs, run(name, inputs))
    return Reference(tuple(folders), "cpu", None, [text for data in stored for text in data.warnings])


def _drawn_reference(task: MakeReference, signature: Signature, run: Run) -> Reference:
    drawer = _drawer(task, signature, run)
    evaluate = partial(independent_outputs, task.model, scratch=task.folder)
    attempts, described, timed_shapes = (
        Attempts(drawer, run, evaluate, deep=task.draws.deep),
        dict[str, dict[str, str]](),
        None,
    )
    for name, draw, outputs in _answered(task, drawer, attempts):
        if not (described or task.further) and not has_plain_shapes(drawer, draw.inputs, task.batch or 1):
            timed_shapes = digest([getattr(value, "shape", None) for value in draw.inputs.values()])[:16]
        write_both(task.folder / name, signature, draw.inputs, outputs)
        described[name] = draw.described
    drawn = Drawn(described, attempts.notes, task.draws.dims, timed_shapes)
    return Reference(tuple(task.folder / name for name in described), "cpu", drawn)


def _drawer(task: MakeReference, signature: Signature, run: Run) -> Drawer:
    if not (stateful := find_state(task.model, task.draws.state)):
        return Drawer.of(task.model, task.draws)
    runs: dict[Path, tuple[Signature, Callable[[dict[str, Any]], list[Any]]]]
    runs = {task.model: (signature, partial(run, "an earlier call"))}
    if stateful.first != task.model:
        runs[stateful.first] = read_signature(stateful.first), open_on_cpu(stateful.first, task.folder).run

    def earlier_call(file: Path, inputs: dict[str, Any]) -> dict[str, Any]:
        ports, call = runs[file]
        try:
            return {port.name: value for port, value in zip(ports.outputs, call(inputs), strict=True)}
        except Exception as error:
            if kind_of(error) is Failure.OUT_OF_MEMORY:
                raise
            raise EarlierCallFailed(error) from error

    return StateDrawer(stateful, task.draws, earlier_call, task.free_bytes)


def _answered(task: MakeReference, drawer: Drawer, attempts: Attempts) -> Iterator[Answered]:
    if not task.further:
        plans = drawer.planned if isinstance(drawer, StateDrawer) else partial(planned, drawer)
        return attempts.answered(plans(task.batch, deep=task.draws.deep))
    (task.folder / DRAWN).touch()
    stored = [data.name for data in task.data_sets]  # a draw may be among them, with its name at the end
    plan = (each for each in further(drawer, task.batch) if not any(name.endswith(each[0]) for name in stored))
    return attempts.valid(plan)


def write_both(folder: Path, signature: Signature, inputs: dict[str, Any], outputs: list[Any]) -> None:
    """Write a data set's inputs and outputs."""
    ports = signature.inputs + [port for port in signature.weights if port.name in inputs]
    write_data_set(folder, "input", ports, [inputs.get(port.name) for port in ports])
    write_data_set(folder, "output", signature.outputs, outputs)


def _stored_inputs(
    stored: list[DataSet], signature: Signature, batch: int | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    if batch:
        yield f"batch_{batch}", with_batch([data.inputs() for data in stored], batched_inputs(signature), batch)
    else:
        yield from ((data.name, data.inputs()) for data in stored)
