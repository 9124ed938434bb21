"""What the files of a data set are called, and what they hold as far as that shows without loading them.

A data set is a folder of input and output files, or one `test_data*.npz` file. Files named like
`test_data_0_input.pb` and `test_data_0_output.pb` are one too, for which the first input's file stands.
"""

import os
import re
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from modeltests.common.codec import digest
from modeltests.common.files import sha256
from modeltests.suites import model_file
from modeltests.suites.data.file_names import DATA_FILE as DATA_FILE
from modeltests.suites.data.file_names import RECORDED as RECORDED
from modeltests.suites.data.file_names import ROLES, DataFile, choose, flat_files

DRAWN = ".drawn"  # lies beside data sets that were drawn to go with stored ones
DATA_SUFFIXES = (".pb", ".npy", ".npz")
ARRAY_KEY = re.compile(r"(input|output)(s|_?[0-9]+)?", re.IGNORECASE)
_OUTPUT_FILE = re.compile(r"output.*\.(pb|np[yz])", re.IGNORECASE)


def is_packed(path: Path) -> bool:
    """Say whether a file is a whole data set. One that needs unpickling is not, since it is never read."""
    if inputs := flat_files(path, "input"):
        return inputs[0].path == path
    if not (re.fullmatch(r"test_data.*\.npz", path.name, re.IGNORECASE) and path.is_file()):
        return False
    return not any(b"'|O'" in header for header in _headers(path).values())


def parts_of(packed: Path) -> list[Path]:
    """List the files of a data set that is no folder."""
    return [file.path for role in ROLES for file in flat_files(packed, role)] or [packed]


def files_for(folder: Path, role: str, model: Path) -> list[DataFile]:
    """List the "input" or "output" files that a model reads from a folder."""
    return choose(folder, role, cache(lambda: model_file.port_names(model)))


def holds_outputs(data_set: Path, model: Path) -> bool:
    """Say whether a data set holds expected outputs."""
    with suppress(NotADirectoryError, FileNotFoundError):
        return any(map(_OUTPUT_FILE.fullmatch, os.listdir(data_set))) or bool(files_for(data_set, "output", model))
    if flat_files(data_set, "output"):
        return True
    keys = _headers(data_set)
    if all(ARRAY_KEY.fullmatch(key) for key in keys):
        return any(key.lower().startswith("output") for key in keys)
    return not model_file.input_names(model).issuperset(keys)


def may_lack_outputs(data_sets: Sequence[Path], model: Path) -> bool:
    """Say whether some data set may hold fewer outputs than the model has. Only reading it shows that for certain."""
    if model_file.surely_has_one_output(model):
        return False
    inputs, outputs = model_file.port_names(model)

    def fewest(data_set: Path) -> int:
        if not data_set.is_dir():
            keys = [key for key in _headers(data_set) if key not in inputs and not key.lower().startswith("input")]
            return len(keys or flat_files(data_set, "output"))
        files = choose(data_set, "output", lambda: (inputs, outputs))
        return sum(len(_headers(file.path)) if file.path.suffix.lower() == ".npz" else 1 for file in files)

    with suppress(OSError):  # reading the data reports it
        return len(outputs) > 1 and any(fewest(each) < len(outputs) for each in data_sets)
    return False


def fits_no_input(data_set: Path, model: Path) -> bool:
    """Say whether a packed file is for some other program, such as one of `images` and `labels`."""
    keys = _headers(data_set) if data_set.is_file() else {}
    return bool(keys) and not any(map(ARRAY_KEY.fullmatch, keys)) and model_file.input_names(model).isdisjoint(keys)


def inputs_hash(data_set: Path) -> str:
    """Hash a data set's input files, or the whole of a packed one."""
    if data_set.is_file():
        own = [file.path for file in flat_files(data_set, "input")] or [data_set]
        return digest({path.name: sha256(path) for path in own})
    files = [path for path in data_set.iterdir() if path.is_file()]
    inputs = [path for path in files if path.name.lower().startswith("input")]
    if not any(DATA_FILE.fullmatch(path.name) for path in inputs):  # then an input's file may have any name
        inputs = [path for path in files if path.suffix.lower() in (*DATA_SUFFIXES, ".bin", ".json")]
    return digest({path.name: sha256(path) for path in inputs})


def _headers(archive: Path) -> dict[str, bytes]:
    """Read each array's header in a .npz file. A damaged file gives none; whoever loads it says what is wrong."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            return {name.removesuffix(".npy"): zipped.open(name).readline(4096) for name in zipped.namelist()}
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        return {}
