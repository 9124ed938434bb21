"""Test data in numpy's own files, .npy and .npz. Nothing is ever unpickled."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from modeltests.common.errors import CaseError, DamagedFile
from modeltests.common.text import natural_order
from modeltests.suites.data.layout import ARRAY_KEY
from modeltests.suites.data.values import dims_of
from modeltests.suites.model_file import reject_lfs_pointer

Stored = list[tuple[str, Any]]  # each value with its name, which is empty if it has none


def load_arrays(path: Path, content: bytes | None = None) -> dict[str, Any]:
    """Read a file's arrays by key, or those of `content` that came out of it. A .npy file has the one key ""."""
    try:
        with path.open("rb") if content is None else io.BytesIO(content) as file:
            reject_lfs_pointer(path, start := file.read(100))
            if not start.startswith((b"\x93NUMPY", b"PK")):
                raise ValueError("numpy did not write it")
            file.seek(0)
            loaded = np.load(file, allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
            return {key: _plain(array) for key, array in arrays.items()}
    except (OSError, ValueError, EOFError, AttributeError, zipfile.BadZipFile, zlib.error) as error:
        if isinstance(error, ValueError) and "allow_pickle" in str(error):  # numpy has no exception type for this
            remedy = "Save each tensor as an array of its own."
            raise CaseError(f"{path}: it holds pickled objects, which are never loaded. {remedy}") from error
        raise DamagedFile(f"{path}: not a numpy file that can be read ({error}). Get a fresh copy.") from error


def in_order(arrays: dict[str, Any], ports: list[onnx.ValueInfoProto], stacked: bool | None = None) -> Stored:
    """Order the input or the output arrays. Keys like `arr_0` give a position, and `inputs` may hold them all."""
    named = {port.name for port in ports}
    if len(arrays) == 1 and (key := next(iter(arrays))).lower() in {"inputs", "outputs"} - named:
        return [("", array) for array in _unstacked(arrays[key], ports, stacked)]
    if not named.issuperset(arrays) and all(ARRAY_KEY.fullmatch(key) or key[:4] in ("", "arr_") for key in arrays):
        return [("", arrays[key]) for key in sorted(arrays, key=natural_order)]
    return list(arrays.items())


def by_role(path: Path, inputs: set[str], outputs: set[str]) -> dict[str, dict[str, Any]]:
    """Read the arrays of a whole data set, and split them into "input" and "output"."""
    roles: dict[str, dict[str, Any]] = {"input": {}, "output": {}}
    for key, array in load_arrays(path).items():
        if key in inputs or key in outputs:
            roles["input" if key in inputs else "output"][key] = array
        elif found := ARRAY_KEY.fullmatch(key):
            roles[found[1].lower()][key] = array
        else:
            known = sorted(inputs | outputs)
            raise CaseError(f"{path}: the key '{key}' is none of {known}, 'inputs' or 'outputs'. Rename it.")
    return roles


def is_stacked(arrays: dict[str, Any], ports: list[onnx.ValueInfoProto]) -> bool | None:
    """Tell `numpy.savez(inputs=[x])`, which adds an axis, from `inputs=x`. None means that the graph has no rank."""
    dims = dims_of(ports[0].type) if ports and len(arrays) == 1 else None
    return None if dims is None else bool(next(iter(arrays.values())).ndim == len(dims) + 1)


def _unstacked(array: Any, ports: list[onnx.ValueInfoProto], like_the_inputs: bool | None) -> list[Any]:
    guesses = (is_stacked({"": array}, ports), like_the_inputs, array.shape[:1] == (len(ports),))
    stacked = next(guess for guess in guesses if guess is not None)
    return [np.asarray(item, array.dtype) for item in array] if stacked or (len(ports) > 1 and array.ndim) else [array]


def _plain(array: Any) -> Any:
    """Convert strings to ONNX's form, and numbers to this machine's byte order."""
    if array.dtype.kind in "SU":
        return (np.char.decode(array) if array.dtype.kind == "S" else array).astype(object)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
