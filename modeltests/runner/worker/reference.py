"""Make what a pair lacks: answers for a model that has no stored outputs, or the model in FP16."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from modeltests.accuracy.outputs import Values
from modeltests.backends.registry import TARGETS, load_backend
from modeltests.backends.session import SessionRequest
from modeltests.common.codec import digest
from modeltests.results.drawn import Drawn
from modeltests.runner.tasks import ConvertToFp16, MakeReference, Reference
from modeltests.runner.worker.draws import Attempts, Run
from modeltests.runner.worker.graphs import Graph
from modeltests.runner.worker.nodes.evaluator import evaluate_in_time
from modeltests.runner.worker.progress import Progress
from modeltests.suites.data.data_sets import DataSet, Signature, open_data_sets, read_signature
from modeltests.suites.data.values import write_data_set
from modeltests.suites.inputs.batches import batched_inputs, with_batch
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.recipes import has_plain_shapes, planned

_EVALUATOR_S = 5.0  # for a draw that the CPU answers with NaN or infinity


def make_reference(task: MakeReference, progress: Progress) -> Reference:
    """Write the CPU's answers for the stored inputs, or for drawn ones."""
    progress(f"loading {task.model} for the CPU reference")
    signature, cpu = read_signature(task.model), TARGETS["cpu"]
    session = load_backend(cpu).open_session(SessionRequest(task.model, cpu, task.folder, optimisation="disable"))

    def run(name: str, inputs: dict[str, Any]) -> list[Any]:
        progress(f"running {task.model} on {name} for the CPU reference")
        return session.run(inputs)

    if not task.data_sets:
        return _drawn_reference(task, signature, run)
    stored, folders = open_data_sets(task.data_sets, signature), []
    for name, inputs in _stored_inputs(stored, signature, task.batch):
        folders.append(task.folder / name.removesuffix(".npz"))
        write_both(folders[-1], signature, inputs, run(name, inputs))
    return Reference(tuple(folders), "cpu", None, [text for data in stored for text in data.warnings])


def _drawn_reference(task: MakeReference, signature: Signature, run: Run) -> Reference:
    drawer = Drawer.of(task.model, task.draws)
    graph = cache(lambda: Graph(task.model, task.folder / ".graph", inline=True))

    def evaluate(inputs: dict[str, Any]) -> Values | None:
        return evaluate_in_time(graph(), inputs, _EVALUATOR_S) if task.draws.deep else None

    attempts, described, timed_shapes = Attempts(drawer, run, evaluate), dict[str, dict[str, str]](), None
    for name, draw, outputs in attempts.answered(planned(drawer, task.batch, deep=task.draws.deep)):
        if not described and not has_plain_shapes(drawer, draw.inputs, task.batch or 1):
            timed_shapes = digest([getattr(value, "shape", None) for value in draw.inputs.values()])[:16]
        write_both(task.folder / name, signature, draw.inputs, outputs)
        described[name] = draw.described
    known = drawer.dimensions()
    dims, warnings = {name: size for name, size in task.draws.dims.items() if name in known}, []
    if task.draws.dims and not dims and known:
        warnings.append(f"--dim names none of its dimensions, which are {', '.join(known)}")
    drawn = Drawn(described, attempts.notes, dims, timed_shapes)
    return Reference(tuple(task.folder / name for name in described), "cpu", drawn, warnings)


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


def convert_to_fp16(task: ConvertToFp16, progress: Progress) -> float:
    """Write an FP16 copy of a model, and return the share of its nodes that were converted."""
    from modeltests.backends.ort.fp16 import convert

    progress(f"converting {task.model} to FP16")
    read_signature(task.model)  # for its clear words about a damaged file
    return convert(task.model, task.destination)
