"""Write a model, and the values that a caller gives for it, as a case in the zoo's layout."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import EncodeError

from modeltests.common.errors import CaseError, UserError, suggestion
from modeltests.common.files import absolute
from modeltests.suites.case import Case
from modeltests.suites.copying import copy_model, folder_for
from modeltests.suites.data.data_sets import Ports, Signature, read_signature
from modeltests.suites.data.values import dtype_of, write_value
from modeltests.suites.data.zip_maps import as_maps


def write_case(model: object, inputs: object, expected: object, parent: Path) -> Path:
    """Write the case into a new folder in `parent`, and return the model's copy there. Raises UserError.

    With None for `inputs`, it has no data set.
    """
    try:
        copy = _write_model(model, parent)
        signature = read_signature(copy)
    except CaseError as error:
        hint = " For a model with external weights, give its path." if isinstance(model, onnx.ModelProto) else ""
        raise UserError(f"{error}{hint}") from None
    if inputs is None:
        if expected is not None:
            raise UserError("expected holds values, and there are no inputs. Give those, or a function for expected.")
        return copy
    answers = () if expected is None else _dicts("expected", expected)
    for number, (given, wanted) in enumerate(zip_longest(_dicts("inputs", inputs), answers)):
        if given is None or (wanted is None and expected is not None):
            longer, shorter = ("expected", "inputs") if given is None else ("inputs", "expected")
            raise UserError(f"{longer} has more dicts than {shorter}, which has {number}. Give as many of each.")
        (folder := copy.with_name(f"test_data_set_{number}")).mkdir()
        overridden = [port for port in signature.weights if port.name in given]
        _write_values(folder, "input", signature.inputs + overridden, given)
        if wanted is not None:
            write_outputs(folder, signature, wanted)
    if not copy.with_name("test_data_set_0").exists():
        raise UserError("inputs is empty, so nothing would be checked. Give at least one dict.")
    return copy


def write_outputs(folder: Path, signature: Signature, values: Mapping[str, Any]) -> None:
    """Write some or all of a data set's outputs. An array may stand for a ZipMap's. Raises UserError."""
    if not values:
        names = ", ".join(port.name for port in signature.outputs)
        raise UserError(f"expected has no output. Give at least one of: {names}.")
    arrays = {name: np.asarray(values[name]) for name in signature.classes if hasattr(values.get(name), "__array__")}
    try:
        maps = {name: as_maps(array, signature.classes[name], f"expected '{name}'") for name, array in arrays.items()}
    except CaseError as error:
        raise UserError(str(error)) from None
    _write_values(folder, "output", signature.outputs, {**values, **maps})


def _write_model(model: object, parent: Path) -> Path:
    """Copy the model with its weights and its config.txt, into a folder that gives it the id that a run would."""
    if isinstance(model, onnx.ModelProto):
        (folder := parent / "model").mkdir()
        try:
            (folder / "model.onnx").write_bytes(model.SerializeToString())
        except (ValueError, EncodeError) as error:
            raise CaseError(f"the model cannot be saved: {error}.") from None
        return folder / "model.onnx"
    if not isinstance(model, str | os.PathLike):
        raise UserError(f"model: expected a path or an onnx.ModelProto, not {type(model).__name__}.")
    if not (path := absolute(os.fspath(model))).is_file():
        raise UserError(f"{path}: no such file. Give an .onnx file; modeltests.run takes a folder.")
    read_signature(path)  # so that an error names the caller's file
    copy = copy_model(path, folder_for(path.parent.name if path.name.lower() == "model.onnx" else path.stem, parent))
    if (config := Case("", "", path).config).is_file():
        shutil.copyfile(config, copy.with_name(config.name))
    return copy


def _dicts(argument: str, given: object) -> Iterator[Mapping[str, Any]]:
    for each in given if isinstance(given, Iterable) and not isinstance(given, Mapping) else [given]:
        if not isinstance(each, Mapping):
            kind = type(given).__name__ + (f" of {type(each).__name__}" if each is not given else "")
            raise UserError(f"{argument}: expected a dict of values by name, or an iterable of such dicts, not {kind}.")
        yield each


def _write_values(folder: Path, role: str, ports: Ports, values: Mapping[str, Any]) -> None:
    names = [port.name for port in ports]
    for name in values:
        if name not in names:
            raise UserError(f"the model has no {role} {name!r}. {suggestion(str(name), names)}")
    for index, port in enumerate(ports):
        if port.name not in values and role == "output":
            continue
        if port.name not in values and not port.type.HasField("optional_type"):
            raise UserError(f"the {role} '{port.name}' has no value. Give one for each of: {', '.join(names)}.")
        try:
            write_value(folder / f"{role}_{index}.pb", port, _as_onnx(values.get(port.name), port.type))
        except (ValueError, TypeError, KeyError, ArithmeticError, NotImplementedError) as error:
            raise UserError(f"the value for the {role} '{port.name}' does not fit the model: {error}.") from None


def _as_onnx(value: Any, kind: onnx.TypeProto) -> Any:
    """Turn each tensor in a value into an array. An array keeps its type, and plain Python values take the model's."""
    if kind.HasField("optional_type"):
        return None if value is None else _as_onnx(value, kind.optional_type.elem_type)
    if kind.HasField("sequence_type"):
        return [_as_onnx(item, kind.sequence_type.elem_type) for item in value]
    if kind.HasField("map_type"):
        return {key: _as_onnx(item, kind.map_type.value_type) for key, item in dict(value).items()}
    array = np.asarray(value)
    if array.dtype.kind in "SUO":
        if not all(isinstance(item, str | bytes) for item in np.asarray(value, object).flat):
            raise TypeError("expected numbers or strings")
        return array.astype(object)
    if hasattr(value, "__array__"):
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    with np.errstate(all="raise", under="ignore"):
        typed = array.astype(dtype := dtype_of(kind))
    if not ("float" in dtype.name or dtype.kind == "c" or np.array_equal(typed, array)):
        raise ValueError(f"{dtype.name} cannot hold it")
    return typed
