"""Record a target's answers as data sets, all through one session."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import is_float
from modeltests.accuracy.reference.draws import Attempts
from modeltests.accuracy.reference.task import write_both
from modeltests.backends.provider import DataSets
from modeltests.runner.record.tasks import Record, Recording
from modeltests.suites.data.data_sets import open_data_sets, read_signature
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.recipes import usual
from modeltests.worker.opening import inputs_of, open_for
from modeltests.worker.tasks import Progress


def record(task: Record, progress: Progress) -> Recording:
    """Write a data set for each stored one. With none, draw signed values, and for a decoder an empty cache too."""
    request = task.session
    progress(f"loading {request.model}")
    signature, drawn = read_signature(request.model), {}
    stored = open_data_sets(task.inputs, signature)
    drawer = None if stored else Drawer.of(request.model, task.draws)
    seeds = [task.seed] if task.seed is not None else [0, 1] if drawer and drawer.has_cache else [1]

    def wanted() -> DataSets:
        return ((f"seed {seed}", drawer.draw(usual(seed)[0]).inputs) for seed in seeds if drawer)

    session, _, warnings, _ = open_for(request, signature, inputs_of(stored) if stored else wanted, trace=True)

    def run(name: str, inputs: dict[str, Any]) -> list[Any]:
        progress(f"running {request.model} on {name}")
        return session.run(inputs)

    def answers() -> Iterator[tuple[dict[str, Any], list[Any]]]:
        for data in stored:
            yield (inputs := data.inputs()), run(data.name, inputs)
        if drawer:
            attempts = Attempts(drawer, run)
            for answer in attempts.answered((f"seed {seed}", usual(seed)) for seed in seeds):
                drawn[answer.name] = answer.draw.described
                yield answer.draw.inputs, answer.outputs
            warnings.extend(attempts.notes)

    for number, (inputs, outputs) in enumerate(answers()):
        for port, value in zip(signature.outputs, outputs, strict=True):
            if isinstance(value, np.ndarray) and is_float(value.dtype) and not np.isfinite(value).all():
                warnings.append(f"its output '{port.name}' holds NaN or infinity")
        write_both(task.folder / str(number), signature, inputs, outputs)
    return Recording(session.placement(), list(dict.fromkeys(warnings)), [data.folder for data in stored], drawn)
