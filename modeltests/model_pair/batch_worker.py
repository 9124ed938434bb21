"""Keep one session open, and run batches of samples through it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from modeltests.backends.session import Session
from modeltests.common.errors import CaseError
from modeltests.model_pair.samples import batches
from modeltests.model_pair.samples.batches import Batch
from modeltests.model_pair.tasks import OpenedStream, OpenStream, RunBatch
from modeltests.suites.data.data_sets import Signature, read_signature
from modeltests.suites.data.values import converted
from modeltests.worker.opening import open_for
from modeltests.worker.tasks import Progress

_held: list[tuple[Session, Signature, OpenStream]] = []


def open_stream(task: OpenStream, progress: Progress) -> OpenedStream:
    """Open the session, run the first batch, and report where the nodes ran. That ends the tracing, which is slow."""
    progress(f"loading {task.session.model}")
    signature = read_signature(task.session.model)
    first = list(feeds(batches.read(task.first.inputs), signature, task.input_names))
    named = [(f"sample {number}", each) for number, each in enumerate(first)]
    session, request, warnings, _ = open_for(task.session, signature, lambda: named, trace=True)
    _held[:] = [(session, signature, task)]
    run_batch(task.first, progress)
    return OpenedStream(request, session.placement(), warnings)


def run_batch(task: RunBatch, progress: Progress) -> None:
    """Run each sample on its own, since a quantised model's answer may depend on the others in its batch."""
    ((session, signature, opened),) = _held
    progress(f"running {opened.session.model} on {task.name}")
    answers = [session.run(each) for each in feeds(batches.read(task.inputs), signature, opened.input_names)]
    columns = {
        port.name: batches.column([_as_tensor(value, port.name) for value in values])
        for port, values in zip(signature.outputs, zip(*answers, strict=True), strict=True)
    }
    batches.write(task.outputs, columns)


def feeds(batch: Batch, signature: Signature, names: dict[str, str]) -> Iterator[dict[str, Any]]:
    """Yield each sample's inputs in the model's own types. `names` has the batch's name for each of its inputs."""
    typed = {}
    for port in signature.inputs:
        values = batch[names[port.name]]
        parts = [converted(each, port, "a sample") for each in (values if isinstance(values, list) else [values])]
        typed[port.name] = parts if isinstance(values, list) else parts[0]
    return (batches.sample(typed, index) for index in range(batches.size(batch)))


def _as_tensor(value: Any, name: str) -> Any:
    """Turn an output into a tensor of one of numpy's own types. Maps give their values, and a sequence is joined."""
    if isinstance(value, np.ndarray):
        return value if value.dtype.isbuiltin == 1 else value.astype(np.float32)
    if isinstance(value, dict):
        return np.array([value[key] for key in sorted(value)])
    if not isinstance(value, list):
        raise CaseError(f"its output '{name}' is empty, so it cannot be compared")
    parts = [_as_tensor(each, name) for each in value]
    return np.array(parts) if len({each.shape for each in parts}) < 2 else np.concatenate(parts, axis=None)
