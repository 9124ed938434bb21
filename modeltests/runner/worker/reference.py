"""Make the answers for a model that has no stored outputs."""

from modeltests.backends.session import SessionRequest, open_session
from modeltests.backends.targets import TARGETS
from modeltests.runner.tasks import MakeReference, Reference
from modeltests.runner.worker.progress import Progress
from modeltests.suites.data_sets import open_data_sets, read_signature
from modeltests.suites.seeded import draw_inputs
from modeltests.suites.values import write_data_set


def make_reference(task: MakeReference, progress: Progress) -> Reference:
    progress(f"loading {task.model} for the CPU reference")
    signature = read_signature(task.model)
    session = open_session(SessionRequest(task.model, TARGETS["cpu"], task.folder, optimise=False))
    stored = open_data_sets(task.data_sets, signature)
    seeds = range(2 if signature.inputs else 1)
    named_inputs = (
        ((data.name, data.inputs()) for data in stored)
        if stored
        else ((f"seed_{seed}", draw_inputs(signature.inputs, seed)) for seed in seeds)
    )
    folders = []
    for name, inputs in named_inputs:
        progress(f"running {task.model} on {name} for the CPU reference")
        ports = signature.inputs + [port for port in signature.weights if port.name in inputs]
        folders.append(task.folder / name)
        write_data_set(folders[-1], "input", ports, [inputs.get(port.name) for port in ports])
        write_data_set(folders[-1], "output", signature.outputs, session.run(inputs))
    return Reference(tuple(folders), "cpu", not stored, [text for data in stored for text in data.warnings])
