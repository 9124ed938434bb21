"""Read a data set, and bind its files to a model's inputs and outputs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from modeltests.common.errors import CaseError, DamagedFile
from modeltests.suites import model_file
from modeltests.suites.data import arrays, polygraphy, zip_maps
from modeltests.suites.data.file_names import FLAT_FILE, RECORDED, ROLES, DataFile, PortNames, choose, flat_files
from modeltests.suites.data.layout import DATA_SUFFIXES, DRAWN
from modeltests.suites.data.raw import read_raw
from modeltests.suites.data.values import as_declared, converted, dims_of, dtype_of, fitted, has_shape, read_value

Ports = list[onnx.ValueInfoProto]
_FP16_AND_FP32 = {"float16", "float32"}
_FLOAT_TYPES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


@dataclass(frozen=True)
class Signature:
    """What a model takes and gives."""

    inputs: Ports
    weights: Ports  # inputs with an initializer: a data set may override them by name
    outputs: Ports
    inner: frozenset[str]  # the names of the tensors between nodes
    classes: dict[str, list[Any]] = field(default_factory=dict)  # the keys of each output that a ZipMap makes

    def input_dims(self) -> dict[str, list[int | None] | None]:
        """Give the declared shape of each input that is a tensor."""
        return {port.name: dims_of(port.type) for port in self.inputs if port.type.HasField("tensor_type")}

    def names(self) -> PortNames:
        """Give the names of the inputs, and those of the outputs."""
        return {port.name for port in self.inputs}, {port.name for port in self.outputs}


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
        classes=zip_maps.classes_of(graph),
    )


class _Stored(NamedTuple):
    """One value of a data set."""

    name: str  # empty if it has none
    value: Any
    path: Path


@dataclass
class DataSet:
    """One set of inputs and expected outputs. Files are read when asked for, so one set at a time is in memory."""

    folder: Path  # or a .npz file
    name: str
    signature: Signature
    cast_floats: bool = False  # whether inputs take the model's float type, and its outputs the stored one
    warnings: list[str] = field(default_factory=list)
    iteration: dict[str, polygraphy.Iteration] = field(default_factory=dict, repr=False)  # by role
    siblings: Sequence["DataSet"] = field(default=(), repr=False, compare=False)  # all of its model's data sets

    def inputs(self) -> dict[str, Any]:
        """Read the inputs, and bind them to the model's by name, or else by position."""
        bound = self._bound_inputs()
        inputs = {name: each.value for name, each in bound.items()}
        for port in (port for port in self.signature.inputs if port.name in bound):
            stored = as_declared(inputs[port.name], port.type)
            inputs[port.name] = value = fitted(stored, port, str(bound[port.name].path))
            if value is stored:
                continue
            if not (self.cast_floats and {stored.dtype.name, value.dtype.name} == _FP16_AND_FP32):
                self._warn(f"the input '{port.name}' is stored as {stored.dtype}, and was converted to {value.dtype}")
        return inputs

    def _bound_inputs(self) -> dict[str, _Stored]:
        ports = self.signature.inputs
        stored, files = self._read("input", ports)
        names, known = [each.name for each in stored], {port.name for port in ports + self.signature.weights}
        required = [port.name for port in ports if not port.type.HasField("optional_type")]
        if _distinct(names) and set(required) <= set(names) <= known:
            return dict(zip(names, stored, strict=True))
        numbers = [file.number for file in files]
        in_order = numbers == list(range(len(files))) or not files or (None in numbers and len(ports) == 1)
        if numbers == list(range(1, len(ports) + 1)) and numbers and known.isdisjoint(names):
            self._warn(f"{self.name}: its input files are numbered from 1, so {files[0].path.name} is the first")
        elif not in_order and None not in numbers:
            position = next(position for position, number in enumerate(numbers) if number != position)
            path, port = files[position].path, f" for '{ports[position].name}'" if position < len(ports) else ""
            remedy = "Number the files from 0, with no gap."
            raise DamagedFile(f"{path}: expected input_{position}{path.suffix} here{port}. {remedy}")
        elif not in_order:
            raise self._misfit(stored, required)
        fits = len(stored) <= len(ports) and all(port.name not in required for port in ports[len(stored) :])
        if not fits or (any(names) and not all(map(_fits, (each.value for each in stored), ports))):
            raise self._misfit(stored, required)
        return self._by_position("input", stored, ports)

    def _misfit(self, stored: list[_Stored], required: list[str]) -> DamagedFile:
        names, ports = [each.name for each in stored], [port.name for port in self.signature.inputs]
        lacking = _lacking(required, names)
        read = ", ".join(dict.fromkeys(each.path.name for each in stored))
        found = f"{read} gave nothing for {lacking}" if lacking else f"they are in {read}"
        return DamagedFile(
            f"{self.folder}: its inputs {names} fit the model's {ports} neither by name nor by position: "
            f"{found if stored else 'it has no input file'}. Store one input of the right type and shape for each."
        )

    def outputs(self) -> dict[str, Any]:
        """Read the stored outputs. They may be more or fewer than the model's."""
        bound = self._bound_outputs()
        outputs = {name: each.value for name, each in bound.items()}
        for port in (port for port in self.signature.outputs if port.name in bound):
            outputs[port.name] = value = as_declared(outputs[port.name], port.type)
            if port.name in self.signature.classes and isinstance(value, np.ndarray):
                outputs[port.name] = zip_maps.as_maps(value, self.signature.classes[port.name], bound[port.name].path)
            elif self._is_like_converted_inputs(value, port):
                self.cast_floats |= value.dtype != np.float64
                if value.dtype == np.float64:
                    outputs[port.name] = converted(value, port, str(bound[port.name].path))
        return outputs

    def _is_like_converted_inputs(self, value: Any, port: onnx.ValueInfoProto) -> bool:
        """Say whether an output has another float type than its port only because the whole data set has."""

        def differs(value: Any, port: onnx.ValueInfoProto) -> bool:
            is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
            return is_float and port.type.tensor_type.elem_type in _FLOAT_TYPES and value.dtype != dtype_of(port.type)

        if not differs(value, port):
            return False
        bound = self._bound_inputs()
        inputs = ((bound[each.name].value, each) for each in self.signature.inputs if each.name in bound)
        return any(differs(stored, each) and stored.dtype == value.dtype for stored, each in inputs)

    def _bound_outputs(self) -> dict[str, _Stored]:
        ports = self.signature.outputs
        stored, files = self._read("output", ports)
        names = [each.name for each in stored]
        if len(stored) < len(ports):
            self._refuse_half_written(names)
        if _distinct(names) and set(names) <= {port.name for port in ports}:
            return dict(zip(names, stored, strict=True))
        if meant := _some_ports(stored, files, ports):
            return self._by_position("output", stored, meant)
        if len(stored) != len(ports) or (len(ports) > 1 and any(file.number is None for file in files)):
            unique = _distinct(names) and all(names)
            return {name if unique else f"output_{n}.pb": stored[n] for n, name in enumerate(names)}
        return self._by_position("output", stored, ports)

    def _refuse_half_written(self, names: list[str]) -> None:
        """Raise DamagedFile for a recording that lacks an output, or for inputs alone among data sets with outputs."""
        ports = self.signature.outputs
        if (self.folder / RECORDED).exists():
            lacking = _lacking([port.name for port in ports], names)
            cause = "It is half written, or the model has changed. Remove it, and run 'modeltests record' again."
            raise DamagedFile(f"{self.folder}: this recording has no file for the outputs {lacking}. {cause}")
        if not names and any(other._read("output", ports)[0] for other in self.siblings):
            remedy = "Add them with 'modeltests record', or remove it."
            raise DamagedFile(f"{self.folder}: it has no outputs, though the model's other data sets do. {remedy}")

    def _read(self, role: str, ports: Ports) -> tuple[list[_Stored], list[DataFile]]:
        is_folder = self.folder.is_dir()
        if not is_folder and self.folder.is_file() and not FLAT_FILE.fullmatch(self.folder.name):
            inputs = {port.name for port in self.signature.inputs + self.signature.weights}
            roles = arrays.by_role(self.folder, inputs, self.signature.names()[1])
            packed = arrays.in_order(roles[role], ports, arrays.is_stacked(roles["input"], self.signature.inputs))
            return [_Stored(name, value, self.folder) for name, value in packed], []
        stored: list[_Stored] = []
        files = _chosen(self.folder, role, self.signature.names()) if is_folder else flat_files(self.folder, role)
        for file in files:
            place = max(len(stored), file.number or 0) if role == "output" and len(files) < len(ports) else len(stored)
            candidates = [port for port in ports if port.name == file.name] or ports[place:]
            values = self._values(file, role, candidates[0] if candidates else None, ports)
            stored += [_Stored(file.name or name, value, file.path) for name, value in values]
        return stored, files

    def _values(self, file: DataFile, role: str, port: onnx.ValueInfoProto | None, ports: Ports) -> arrays.Stored:
        """Read one file, whose first value is for `port`."""
        path, suffix = file.path, file.path.suffix.lower()
        if suffix == ".pb":
            if port and port.name in self.signature.classes:
                return [zip_maps.read(path, port.type)]
            return [read_value(path, port.type if port else onnx.TypeProto())]
        if suffix == ".bin":
            if not port:
                raise CaseError(f"{path}: the model's {role}s are only {[each.name for each in ports]}. Remove it.")
            if (value := read_raw(path, port)).dtype == "float16" and None in (dims_of(port.type) or ()):
                self._warn(f"{path.name} was read as float16{list(value.shape)}. If it holds float32, save it as .npy")
            return [("", value)]
        if suffix != ".json":
            return arrays.in_order(arrays.load_arrays(path), ports)
        tensors = self.iteration[role]
        if inner := tensors.keys() & self.signature.inner - self.signature.names()[1]:
            self._warn(f"{path.name}: the tensors that are no outputs of the model are not checked: {len(inner)}")
        kept = ((name, text) for name, text in tensors.items() if name not in inner)
        return [
            (name, each)
            for name, text in kept
            for each in arrays.load_arrays(path, polygraphy.numpy_file(text)).values()
        ]

    def _by_position(self, role: str, stored: list[_Stored], ports: Ports) -> dict[str, _Stored]:
        names, bound = [each.name for each in stored], [port.name for port in ports[: len(stored)]]
        if any(name and name != port for name, port in zip(names, bound, strict=True)):
            self._warn(f"{self.name}: {role}s named {names} were bound by position to {bound}")
        return dict(zip(bound, stored, strict=True))

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


def open_data_sets(folders: Sequence[Path], signature: Signature, *, cast_floats: bool = False) -> list[DataSet]:
    """Open each folder as a data set, named by as much of its path as tells it from the others.

    A folder of Polygraphy's files gives one data set for each iteration.
    """
    parents = {parent for parent in {folder.parent for folder in folders} if not (parent / DRAWN).exists()}
    top = os.path.commonpath(list(parents)) if len(parents) > 1 else None
    opened: list[DataSet] = []
    for folder in folders:
        name = folder.relative_to(top).as_posix() if top and folder.parent in parents else folder.name
        name, warnings = FLAT_FILE.sub(r"\1", name), list[str]()
        iterations = polygraphy.iterations(_polygraphy_files(folder, signature), warnings) or [{}]
        for number, iteration in enumerate(iterations):
            own = f"{name}/iteration_{number}" if len(iterations) > 1 else name
            opened.append(DataSet(folder, own, signature, cast_floats, list(warnings), iteration))
    if len(opened) > 1:
        for data in opened:
            data.siblings = opened
    return opened


def _polygraphy_files(folder: Path, signature: Signature) -> dict[str, Path]:
    if not folder.is_dir() or not any(name.lower().endswith(".json") for name in os.listdir(folder)):
        return {}
    chosen = ((role, file.path) for role in ROLES for file in _chosen(folder, role, signature.names()))
    return {role: path for role, path in chosen if path.suffix.lower() == ".json"}


def files(folder: Path, role: str) -> list[Path]:
    """List a folder's "input" or "output" files in order. Raises CaseError for one that would go unread."""
    return [file.path for file in _chosen(folder, role, (set(), set()))]


def _chosen(folder: Path, role: str, ports: PortNames) -> list[DataFile]:
    chosen, seen = choose(folder, role, lambda: ports), dict[object, Path]()
    for path, *stands_for in chosen:
        if (other := seen.setdefault(tuple(stands_for), path)) is not path:
            raise CaseError(f"{path}: {other.name} stands for the same {role}. Remove one.")
    read = {file.path.name for file in chosen if file.path.name.lower() != f"{role}s.pb"}
    for name in sorted(set(os.listdir(folder)) - read):
        is_other_port = any(os.path.splitext(name)[0] in each for each in ports) and name.lower() != f"{role}s.pb"
        if name.lower().startswith(role) and name.lower().endswith(DATA_SUFFIXES) and not is_other_port:
            remedy = f"Save it as {role}_N.pb or {role}_N.npy."
            raise CaseError(f"{folder / name}: this form of test data is not read. {remedy}")
    return chosen


def in_float_types(values: dict[str, Any], ports: Ports) -> dict[str, Any]:
    """Turn each FP32 or FP16 tensor into the one of the two types that its port declares."""
    tensors = (port for port in ports if port.type.HasField("tensor_type"))
    return values | {port.name: as_float_type(values[port.name], dtype_of(port.type)) for port in tensors}


def as_float_type(value: Any, dtype: np.dtype[Any]) -> Any:
    """Turn FP32 into FP16 or back. Any other value is left as it is."""
    if isinstance(value, np.ndarray) and {value.dtype.name, dtype.name} == _FP16_AND_FP32:
        return value.astype(dtype)
    return value


def _some_ports(stored: list[_Stored], files: list[DataFile], ports: Ports) -> Ports:
    """List the ports that fewer outputs than the model's stand for, going by their numbers, or else by their order."""
    numbers = [file.number for file in files] if len(files) == len(stored) else list(range(len(stored)))
    meant = [ports[number] for number in numbers if number is not None and number < len(ports)]
    is_misnamed = any(each.name == port.name for each in stored for port in ports)  # then the other names are wrong
    return meant if len(meant) == len(stored) < len(ports) and not is_misnamed else []


def _lacking(needed: list[str], names: list[str]) -> list[str]:
    """List the ports that got no value, going by the stored names, or by position if there are none."""
    return [name for name in needed if name not in names] if all(names) else needed[len(names) :]


def _distinct(names: list[str]) -> bool:
    return len(set(names)) == len(names)


def _fits(value: Any, port: onnx.ValueInfoProto) -> bool:
    if not (port.type.HasField("tensor_type") and isinstance(value, np.ndarray)):
        return True
    dims = dims_of(port.type)
    sizes_fit = dims is None or has_shape(value, dims)
    return sizes_fit and as_float_type(as_declared(value, port.type), dtype_of(port.type)).dtype == dtype_of(port.type)
