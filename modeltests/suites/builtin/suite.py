"""Write the generated models to scratch, with answers from `onnx.reference` and not from a runtime."""

from dataclasses import replace
from pathlib import Path

from onnx.reference import ReferenceEvaluator

from modeltests.suites.builtin.graph import OPSET, Generated
from modeltests.suites.builtin.models import MODELS
from modeltests.suites.case import Case
from modeltests.suites.data.values import write_data_set
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace

NAME = "builtin"


def open_builtin(workspace: Workspace) -> Suite:
    """List the generated models. Their files are written only when they are obtained."""

    def obtain(cases: list[Case]) -> list[Case]:
        return [replace(case, data_sets=write_case(MODELS[case.id](), case.model)) for case in cases]

    cases = [Case(NAME, name, workspace.scratch / NAME / name / "model.onnx", opset=OPSET) for name in MODELS]
    return Suite(NAME, cases, obtain)


def write_case(generated: Generated, path: Path) -> tuple[Path, ...]:
    """Write a model and its data sets in the zoo's layout, and return the data sets.

    One with ONNX Runtime's own operators gets no outputs, so a run computes its independent answer.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(generated.model.SerializeToString())
    for name, text in generated.files.items():
        path.with_name(name).write_text(text)
    graph = generated.model.graph
    reference = None if any(node.domain for node in graph.node) else ReferenceEvaluator(generated.model)
    folders = tuple(path.parent / f"test_data_set_{number}" for number in range(len(generated.inputs)))
    for folder, inputs in zip(folders, generated.inputs, strict=True):
        write_data_set(folder, "input", list(graph.input), [inputs[port.name] for port in graph.input])
        if reference:
            write_data_set(folder, "output", list(graph.output), list(reference.run(None, inputs)))
    return folders
