"""Make what a pair lacks: answers for a model that has no stored outputs, or the model in FP16."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from modeltests.accuracy.elementwise import is_float
from modeltests.backends.registry import TARGETS, load_backend, provider_of
from modeltests.backends.session import SessionRequest
from modeltests.runner.tasks import ConvertToFp16, MakeReference, Record, Recording, Reference
from modeltests.runner.worker.progress import Progress
from modeltests.suites.data.data_sets import DataSet, Signature, open_data_sets, read_signature
from modeltests.suites.data.values import write_data_set
from modeltests.suites.inputs.batches import batched_inputs, with_batch
from modeltests.suites.inputs.seeded import draw_inputs, seeded_data_sets


def make_reference(task: MakeReference, progress: Progress) -> Reference:
    """Write the CPU's answers for the stored inputs, or for drawn ones."""
    progress(f"loading {task.model} for the CPU reference")
    signature, cpu = read_signature(task.model), TARGETS["cpu"]
    session = load_backend(cpu).open_session(SessionRequest(task.model, cpu, task.folder, optimisation="disable"))
    stored = open_data_sets(task.data_sets, signature)
    folders = []
    for name, inputs in _inputs(stored, signature, task):
        progress(f"running {task.model} on {name} for the CPU reference")
        folders.append(task.folder / name.removesuffix(".npz"))
        _write(folders[-1], signature, inputs, session.run(inputs))
    warnings = [text for data in stored for text in data.warnings]
    warnings += ["its list entry's `inputs` is not used, since it has test data"] if stored and task.hints else []
    return Reference(tuple(folders), "cpu", not stored, warnings)


def record(task: Record, progress: Progress) -> Recording:
    """Write one data set with the target's answers."""
    request = task.session
    progress(f"loading {request.model}")
    signature = read_signature(request.model)
    stored = open_data_sets([task.inputs] if task.inputs else [], signature)
    inputs = stored[0].inputs() if stored else draw_inputs(signature.inputs, task.seed, hints=task.hints)
    request, warnings = provider_of(request.target).fit(request, signature, [("the inputs", inputs)])
    session = load_backend(request.target).open_session(request, trace=True)
    progress(f"running {request.model}")
    outputs = session.run(inputs)
    for port, value in zip(signature.outputs, outputs, strict=True):
        if isinstance(value, np.ndarray) and is_float(value.dtype) and not np.isfinite(value).all():
            warnings.append(f"its output '{port.name}' holds NaN or infinity")
    _write(task.folder, signature, inputs, outputs)
    return Recording(session.placement(), warnings)


def _write(folder: Path, signature: Signature, inputs: dict[str, Any], outputs: list[Any]) -> None:
    ports = signature.inputs + [port for port in signature.weights if port.name in inputs]
    write_data_set(folder, "input", ports, [inputs.get(port.name) for port in ports])
    write_data_set(folder, "output", signature.outputs, outputs)


def _inputs(stored: list[DataSet], signature: Signature, task: MakeReference) -> Iterator[tuple[str, dict[str, Any]]]:
    if not stored:
        yield from seeded_data_sets(signature.inputs, task.batch or 1, task.hints)
    elif batch := task.batch:
        yield f"batch_{batch}", with_batch([data.inputs() for data in stored], batched_inputs(signature), batch)
    else:
        yield from ((data.name, data.inputs()) for data in stored)


def convert_to_fp16(task: ConvertToFp16, progress: Progress) -> float:
    """Write an FP16 copy of a model, and return the share of its nodes that were converted."""
    from modeltests.backends.ort.fp16 import convert

    progress(f"converting {task.model} to FP16")
    read_signature(task.model)  # for its clear words about a damaged file
    return convert(task.model, task.destination)
