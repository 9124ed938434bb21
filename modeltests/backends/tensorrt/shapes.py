"""The shape profiles of one pair: the user's, checked against the model and its data, or else derived."""

from dataclasses import replace
from typing import Any

import numpy as np

from modeltests.backends.provider import DataSets
from modeltests.backends.session import SessionRequest
from modeltests.backends.targets import NATIVE
from modeltests.backends.tensorrt import profiles
from modeltests.common.errors import CaseError

_MOST_DIMENSIONS = 8  # of a TensorRT tensor, so a longer list of integers cannot be a shape
_DOUBLE = 11  # in onnx's TensorProto


def with_profiles(request: SessionRequest, signature: Any, data_sets: DataSets) -> tuple[SessionRequest, list[str]]:
    """Put profiles into the request, with any warnings. Fitting it again changes nothing. Raises CaseError."""
    native = request.target.provider == NATIVE
    keys = profiles.keys_of(request.target)
    inputs = signature.input_dims()
    shapes: dict[str, dict[str, list[int]]] = {}
    values: dict[str, list[list[int]]] = {}
    for data_set, fed in data_sets:
        tensors = {name: value for name, value in fed.items() if isinstance(value, np.ndarray)}
        shapes[data_set] = {name: list(value.shape) for name, value in tensors.items()}
        for name, value in tensors.items():
            if value.dtype.kind == "i" and value.ndim <= 1 and value.size <= _MOST_DIMENSIONS:
                values.setdefault(name, []).append(value.reshape(-1).tolist())
    given, warnings = profiles.from_options(request.options, keys), []
    if given and not native:
        for name, rows in values.items():
            # For an input that holds a shape, the provider reads a profile's numbers as its values.
            span = given[0].get(name)
            holds_a_shape = span and inputs.get(name) in ([], [len(span.low)]) and span.low != inputs[name]
            if holds_a_shape and len(rows) == len(shapes):
                inputs[name] = None
                if any(each[name].best != each[name].high for each in given):
                    warnings.append(
                        f"the input '{name}' holds a shape, and from TensorRT 10.11 on, ONNX Runtime swaps the opt "
                        "and max of such an input. Make them equal"
                    )
                for data_set, row in zip(shapes, rows, strict=True):
                    shapes[data_set][name] = row
    if given:
        profiles.check(given, inputs, () if native else signature.inner, shapes)
    if given and not native:
        given.sort(key=lambda profile: not all(profiles.covers(profile, each) for each in shapes.values()))
        if not all(profiles.covers(given[0], each) for each in shapes.values()):
            warnings.append("no one profile holds all the data, and ONNX Runtime may never leave its first")
    chosen = given or profiles.derive(inputs, list(shapes.values()))
    if not native and (unreadable := profiles.name_the_provider_cannot_read(chosen)):
        why = f"ONNX Runtime cannot take a profile for input '{unreadable}', with a colon or comma in its name"
        if given:
            raise CaseError(f"{why}. Rename the input, leave the profiles out, or use trt-native.")
        chosen, warnings = [], [f"{why}, so the provider makes its own from the inputs it sees"]
    return replace(
        request,
        options=request.options | profiles.as_options(given, keys),
        profiles=chosen,
        output_names=tuple(port.name for port in signature.outputs),
        float64_outputs=tuple(port.name for port in signature.outputs if port.type.tensor_type.elem_type == _DOUBLE),
        value_ranges={name: profiles.span_of(rows) for name, rows in values.items() if len(set(map(len, rows))) == 1},
    ), warnings
