"""Make what a pair lacks: answers for a model that has no stored outputs, or the model in FP16."""

from collections.abc import Iterator
from typing import Any

from modeltests.backends.session import SessionRequest, load_backend
from modeltests.backends.targets import TARGETS
from modeltests.runner.tasks import ConvertToFp16, MakeReference, Reference
from modeltests.runner.worker.progress import Progress
from modeltests.suites.batches import batched_inputs, with_batch
from modeltests.suites.data_sets import DataSet, Signature, open_data_sets, read_signature
from modeltests.suites.seeded import seeded_data_sets
from modeltests.suites.values import write_data_set


def make_reference(task: MakeReference, progress: Progress) -> Reference:
    progress(f"loading {task.model} for the CPU reference")
    signature, cpu = read_signature(task.model), TARGETS["cpu"]
    session = load_backend(cpu).open_session(SessionRequest(task.model, cpu, task.folder, optimise=False))
    stored = open_data_sets(task.data_sets, signature)
    folders = []
    for name, inputs in _inputs(stored, signature, task.batch):
        progress(f"running {task.model} on {name} for the CPU reference")
        ports = signature.inputs + [port for port in signature.weights if port.name in inputs]
        folders.append(task.folder / name)
        write_data_set(folders[-1], "input", ports, [inputs.get(port.name) for port in ports])
        write_data_set(folders[-1], "output", signature.outputs, session.run(inputs))
    return Reference(tuple(folders), "cpu", not stored, [text for data in stored for text in data.warnings])


def _inputs(stored: list[DataSet], signature: Signature, batch: int | None) -> Iterator[tuple[str, dict[str, Any]]]:
    if not stored:
        yield from seeded_data_sets(signature.inputs, batch or 1)
    elif batch:
        yield f"batch_{batch}", with_batch([data.inputs() for data in stored], batched_inputs(signature), batch)
    else:
        yield from ((data.name, data.inputs()) for data in stored)


def convert_to_fp16(task: ConvertToFp16, progress: Progress) -> float:
    from modeltests.backends.ort.fp16 import convert

    progress(f"converting {task.model} to FP16")
    read_signature(task.model)  # for its clear words about a damaged file
    return convert(task.model, task.destination)
