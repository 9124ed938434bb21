"""Copy a model, and give each of its tensors a rank, and each dimension a size or a name.

ONNX Runtime's own symbolic inference needs sympy, which a worker lacks. So onnx infers what it can, and a run on the
CPU shows the ranks that are left. No size is taken from that run, since other data may give another.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from modeltests.backends.registry import TARGETS, load_backend
from modeltests.backends.session import SessionRequest


def write_with_shapes(source: Path, destination: Path, data_sets: Iterable[Mapping[str, Any]]) -> None:
    """Write the copy, and its weights, into a folder that is emptied first. `data_sets` are inputs to the model."""
    shutil.rmtree(destination.parent, ignore_errors=True)
    destination.parent.mkdir()
    model = onnx.load(str(source), load_external_data=False)
    if any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
        onnx.save(onnx.load(str(source)), str(destination), save_as_external_data=True, location="weights.bin")
        model = onnx.load(str(destination), load_external_data=False)
    else:
        onnx.load_external_data_for_model(model, str(source.parent))  # a constant node may have some
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    ports = {port.name: port for port in _ports(model.graph)}
    made = [name for node in model.graph.node for name in node.output if name]
    if unranked := [name for name in made if name not in ports or _lacks_rank(ports[name])]:
        for name, (dtype, rank) in _observed(model, unranked, destination, data_sets).items():
            seen = helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), [None] * rank)
            (ports[name] if name in ports else model.graph.value_info.add()).CopyFrom(seen)
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    dims = (dim for port in _ports(model.graph) for dim in port.type.tensor_type.shape.dim)
    for number, dim in enumerate(dim for dim in dims if not dim.WhichOneof("value") or dim.dim_value < 0):
        dim.dim_param = f"unnamed__{number}"
    destination.write_bytes(model.SerializeToString())


def _ports(graph: onnx.GraphProto) -> Iterator[onnx.ValueInfoProto]:
    yield from (*graph.input, *graph.value_info, *graph.output)


def _lacks_rank(port: onnx.ValueInfoProto) -> bool:
    return port.type.WhichOneof("value") in (None, "tensor_type") and not port.type.tensor_type.HasField("shape")


def _observed(
    model: onnx.ModelProto, names: list[str], path: Path, data_sets: Iterable[Mapping[str, Any]]
) -> dict[str, tuple[Any, int]]:
    """Run the model on the CPU, and give the type and rank of those of these tensors whose rank never changes."""
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    path.write_bytes(exposed.SerializeToString())
    request = SessionRequest(path, TARGETS["cpu"], path.parent, optimisation="disable")
    session, kinds = load_backend(request.target).open_session(request), defaultdict(set)
    for inputs in data_sets:
        for name, value in zip(names, session.run(dict(inputs)), strict=True):
            if isinstance(value, np.ndarray):
                kinds[name].add((value.dtype, value.ndim))
    return {name: seen.pop() for name, seen in kinds.items() if len(seen) == 1}
