"""Draw inputs from a model's ports alone, where its graph is not at hand."""

from collections.abc import Iterator, Mapping
from typing import Any

import onnx

from modeltests.suites.case import InputHint
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.recipes import usual


def seeded_data_sets(
    ports: list[onnx.ValueInfoProto], batch: int = 1, hints: Mapping[str, InputHint] | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield two named sets of drawn inputs."""
    for seed in range(2 if ports else 1):
        yield f"seed_{seed}", draw_inputs(ports, seed, batch, hints)


def draw_inputs(
    ports: list[onnx.ValueInfoProto], seed: int, batch: int = 1, hints: Mapping[str, InputHint] | None = None
) -> dict[str, Any]:
    """Draw a value for each input. With no graph to say more, integers are 0 or 1 and floats from 0 to 1."""
    model = onnx.ModelProto(graph=onnx.GraphProto(input=ports))
    return Drawer(model, hints).draw(usual(seed, batch)[2]).inputs
