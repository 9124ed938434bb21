"""Store what a caller's function answers for each data set of a case."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from modeltests.api.case import write_outputs
from modeltests.common.errors import UserError
from modeltests.suites.data.data_sets import Ports, open_data_sets, read_signature
from modeltests.suites.data.values import dtype_of

OwnReference = Callable[[dict[str, Any]], Any]


def store_answers(model: Path, reference: OwnReference) -> None:
    """Call `reference` on the inputs of each data set beside a model. Whatever it raises is raised here."""
    signature = read_signature(model)
    ports = {port.name: port for port in signature.outputs}
    for data in open_data_sets(sorted(model.parent.glob("test_data_set_*")), signature):
        answers = _by_name(reference(deepcopy(data.inputs())), signature.outputs)  # a stored array is read-only
        given = {name: _in_type_of(ports.get(name), value) for name, value in answers.items() if value is not None}
        write_outputs(data.folder, signature, given)


def _by_name(answer: Any, ports: Ports) -> Mapping[str, Any]:
    """Name the outputs, which come in a dict, in order, or as the first one alone."""
    if isinstance(answer, Mapping):
        return answer
    is_the_sequence = isinstance(answer, list) and len(ports) == 1 and ports[0].type.HasField("sequence_type")
    values = answer if isinstance(answer, tuple | list) and not is_the_sequence else [answer]
    if len(values) > len(ports):
        names = ", ".join(port.name for port in ports)
        raise UserError(f"expected returned {len(values)} outputs, and the model has only: {names}. Return a dict.")
    return {port.name: value for port, value in zip(ports, values, strict=False)}


def _in_type_of(port: onnx.ValueInfoProto | None, value: Any) -> Any:
    """Turn PyTorch's tensors into arrays, and floats of any width into the model's."""
    if isinstance(value, list | tuple):
        return [_in_type_of(None, item) for item in value]
    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        value = (tensor.double() if port and tensor.is_floating_point() else tensor).numpy()
    is_float = isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f"
    if is_float and port and port.type.HasField("tensor_type") and "float" in dtype_of(port.type).name:
        return value.astype(dtype_of(port.type))
    return value
