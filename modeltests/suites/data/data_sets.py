"""Read a data set, and bind its files to a model's inputs and outputs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from modeltests.common.errors import CaseError, DamagedFile
from modeltests.suites import model_file
from modeltests.suites.data import arrays
from modeltests.suites.data.layout import DATA_FILE, DATA_SUFFIXES
from modeltests.suites.data.values import as_declared, dims_of, dtype_of, read_value

Ports = list[onnx.ValueInfoProto]


@dataclass(frozen=True)
class Signature:
    """What a model takes and gives."""

    inputs: Ports
    weights: Ports  # inputs with an initializer: a data set may override them by name
    outputs: Ports
    inner: frozenset[str]  # the names of the tensors between nodes

    def input_dims(self) -> dict[str, list[int | None] | None]:
        """Give the declared shape of each input that is a tensor."""
        return {port.name: dims_of(port.type) for port in self.inputs if port.type.HasField("tensor_type")}


def read_signature(path: Path) -> Signature:
    """Read a model's inputs and outputs, and check that its weights are all there."""
    graph = model_file.load(path, weights=False).graph
    model_file.require_weights(path)
    initialised = {tensor.name for tensor in graph.initializer}
    initialised |= {tensor.values.name for tensor in graph.sparse_initializer}

    def copies(ports: Any) -> Ports:  # a part of a message would keep the whole model in memory
        return [onnx.ValueInfoProto.FromString(port.SerializeToString()) for port in ports]

    return Signature(
        inputs=copies(port for port in graph.input if port.name not in initialised),
        weights=copies(port for port in graph.input if port.name in initialised),
        outputs=copies(graph.output),
        inner=frozenset(name for node in graph.node for name in node.output),
    )


@dataclass
class DataSet:
    """One set of inputs and expected outputs. Files are read when asked for, so one set at a time is in memory."""

    folder: Path  # or a .npz file
    name: str
    signature: Signature
    cast_floats: bool = False  # whether inputs take the model's float type, and its outputs the stored one
    warnings: list[str] = field(default_factory=list)

    def inputs(self) -> dict[str, Any]:
        """Read the inputs, and bind them to the model's by name, or else by position."""
        inputs = _as_declared(self._bound_inputs(), self.signature.inputs)
        return in_float_types(inputs, self.signature.inputs) if self.cast_floats else inputs

    def _bound_inputs(self) -> dict[str, Any]:
        ports = self.signature.inputs
        names, values = self._read("input", ports)
        optional = {port.name for port in ports if port.type.HasField("optional_type")}
        required = {port.name for port in ports} - optional
        if _distinct(names) and required <= set(names) <= {port.name for port in ports + self.signature.weights}:
            return dict(zip(names, values, strict=True))
        fits = len(values) <= len(ports) and all(port.name in optional for port in ports[len(values) :])
        if not fits or (any(names) and not all(map(_fits, values, ports))):
            raise DamagedFile(
                f"{self.folder}: its inputs {names} fit the model's {[port.name for port in ports]} "
                "neither by name nor by position. Store one input_N.pb of the right type and shape for each."
            )
        return self._by_position("input", names, values, ports)

    def outputs(self) -> dict[str, Any]:
        """Read the stored outputs. They may be more or fewer than the model's: that is for the check to find."""
        return _as_declared(self._bound_outputs(), self.signature.outputs)

    def _bound_outputs(self) -> dict[str, Any]:
        ports = self.signature.outputs
        names, values = self._read("output", ports)
        if _distinct(names) and set(names) <= {port.name for port in ports}:
            return dict(zip(names, values, strict=True))
        if len(values) != len(ports):
            unique = _distinct(names) and all(names)
            return {name if unique else f"output_{n}.pb": values[n] for n, name in enumerate(names)}
        return self._by_position("output", names, values, ports)

    def _read(self, role: str, ports: Ports) -> tuple[list[str], list[Any]]:
        stored: arrays.Stored = []
        if not (is_folder := self.folder.is_dir()) and self.folder.is_file():
            inputs = {port.name for port in self.signature.inputs + self.signature.weights}
            outputs = {port.name for port in self.signature.outputs}
            roles = arrays.by_role(self.folder, inputs, outputs)
            stored = arrays.in_order(roles[role], ports, arrays.is_stacked(roles["input"], self.signature.inputs))
        for path in files(self.folder, role) if is_folder else ():
            if path.suffix.lower() == ".pb":
                kind = ports[len(stored)].type if len(stored) < len(ports) else onnx.TypeProto()
                stored.append(read_value(path, kind))
            else:
                stored += arrays.in_order(arrays.load_arrays(path), ports)
        return [name for name, _ in stored], [value for _, value in stored]

    def _by_position(self, role: str, names: list[str], values: list[Any], ports: Ports) -> dict[str, Any]:
        bound = [port.name for port in ports[: len(values)]]
        if any(name and name != port for name, port in zip(names, bound, strict=True)):
            self.warnings.append(f"{self.name}: {role}s named {names} were bound by position to {bound}")
        return dict(zip(bound, values, strict=True))


def open_data_sets(folders: Sequence[Path], signature: Signature, *, cast_floats: bool = False) -> list[DataSet]:
    """Open each folder as a data set, named by as much of its path as tells it from the others."""
    if len(folders) < 2:
        return [DataSet(folder, folder.name, signature, cast_floats) for folder in folders]
    top = os.path.commonpath([folder.parent for folder in folders])
    return [DataSet(folder, folder.relative_to(top).as_posix(), signature, cast_floats) for folder in folders]


def files(folder: Path, role: str) -> list[Path]:
    """List a folder's "input" or "output" files in order. Raises CaseError for one that would go unread."""
    numbered: dict[int, Path] = {}
    for name in sorted(os.listdir(folder)):
        if name.lower().startswith(role) and name.lower().endswith(DATA_SUFFIXES):
            path, found = folder / name, DATA_FILE.fullmatch(name)
            if not found or name.lower() == f"{role}s.pb":
                raise CaseError(f"{path}: this form of test data is not read. Save it as {role}_N.pb or {role}_N.npy.")
            if (other := numbered.setdefault(int(found[2] or 0), path)) is not path:
                raise CaseError(f"{path}: {other.name} stands for the same {role}. Remove one.")
    for position, (number, path) in enumerate(sorted(numbered.items())):
        if number != position and role == "input":
            remedy = "Number the files from 0, with no gap."
            raise DamagedFile(f"{path}: expected {role}_{position}{path.suffix} here. {remedy}")
    return [numbered[number] for number in sorted(numbered)]


def _as_declared(values: dict[str, Any], ports: Ports) -> dict[str, Any]:
    return values | {port.name: as_declared(values[port.name], port.type) for port in ports if port.name in values}


def in_float_types(values: dict[str, Any], ports: Ports) -> dict[str, Any]:
    """Turn each FP32 or FP16 tensor into the one of the two types that its port declares."""
    tensors = (port for port in ports if port.type.HasField("tensor_type"))
    return values | {port.name: as_float_type(values[port.name], dtype_of(port.type)) for port in tensors}


def as_float_type(value: Any, dtype: np.dtype[Any]) -> Any:
    """Turn FP32 into FP16 or back. Any other value is left as it is."""
    if isinstance(value, np.ndarray) and {value.dtype.name, dtype.name} == {"float16", "float32"}:
        return value.astype(dtype)
    return value


def _distinct(names: list[str]) -> bool:
    return len(set(names)) == len(names)


def _fits(value: Any, port: onnx.ValueInfoProto) -> bool:
    if not (port.type.HasField("tensor_type") and isinstance(value, np.ndarray)):
        return True
    dims = dims_of(port.type)
    if dims is not None and len(dims) != value.ndim:
        return False
    sizes_fit = all(dim in (None, size) for dim, size in zip(dims or (), value.shape, strict=False))
    return sizes_fit and as_float_type(as_declared(value, port.type), dtype_of(port.type)).dtype == dtype_of(port.type)
