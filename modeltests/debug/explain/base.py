"""What `explain --base` needs: another build's tensors."""

from pathlib import Path
from typing import Any

import numpy as np

from modeltests.backends.registry import TARGETS, load_backend
from modeltests.backends.session import SessionRequest
from modeltests.debug.explain.tasks import Expose
from modeltests.suites.data.data_sets import open_data_sets, read_signature
from modeltests.worker.graphs import Graph
from modeltests.worker.progress import Progress


def expose(task: Expose, progress: Progress) -> list[str]:
    """Save every tensor of numbers that this build's CPU provider makes with optimisation off, and list their names."""
    progress(f"running {task.model} with every tensor exposed")
    (data,) = open_data_sets([task.data_set], read_signature(task.model))
    graph, inputs = Graph(task.model, task.folder / "graph"), data.inputs()
    model = graph.exposed(inputs, {})
    (path := graph.folder / "exposed.onnx").write_bytes(model.SerializeToString())
    request = SessionRequest(path, TARGETS["cpu"], task.folder, optimisation="disable")
    values = (
        load_backend(request.target)
        .open_session(request)
        .run({port.name: inputs[port.name] for port in model.graph.input})
    )
    named = zip((port.name for port in model.graph.output), values, strict=True)
    tensors = {name: value for name, value in named if isinstance(value, np.ndarray) and value.dtype.kind in "biuf"}
    for number, value in enumerate(tensors.values()):
        np.save(task.folder / f"{number}.npy", value)
    return list(tensors)


def read_tensors(folder: Path, names: list[str]) -> dict[str, Any]:
    """Read what `expose` saved."""
    return {name: np.load(folder / f"{number}.npy") for number, name in enumerate(names)}
