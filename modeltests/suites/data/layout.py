"""What the files of a data set are called, and what they hold as far as that shows without loading them.

A data set is a folder of input and output files, or one `test_data*.npz` file.
"""

import os
import re
import zipfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from modeltests.common.codec import digest
from modeltests.common.files import sha256
from modeltests.suites import model_file
from modeltests.suites.data.file_names import DATA_FILE as DATA_FILE
from modeltests.suites.data.file_names import RECORDED as RECORDED
from modeltests.suites.data.file_names import DataFile, choose

DATA_SUFFIXES = (".pb", ".npy", ".npz")
ARRAY_KEY = re.compile(r"(input|output)(s|_?[0-9]+)?", re.IGNORECASE)
_OUTPUT_FILE = re.compile(r"output.*\.(pb|np[yz])", re.IGNORECASE)


def is_packed(path: Path) -> bool:
    """Say whether a file is a whole data set. One that needs unpickling is not, since it is never read."""
    if not (re.fullmatch(r"test_data.*\.npz", path.name, re.IGNORECASE) and path.is_file()):
        return False
    return not any(b"'|O'" in header for header in _headers(path).values())


def files_for(folder: Path, role: str, model: Path) -> list[DataFile]:
    """List the "input" or "output" files that a model reads from a folder."""
    return choose(folder, role, cache(lambda: model_file.port_names(model)))


def holds_outputs(data_set: Path, model: Path) -> bool:
    """Say whether a data set holds expected outputs."""
    with suppress(NotADirectoryError, FileNotFoundError):
        return any(map(_OUTPUT_FILE.fullmatch, os.listdir(data_set))) or bool(files_for(data_set, "output", model))
    keys = _headers(data_set)
    if all(ARRAY_KEY.fullmatch(key) for key in keys):
        return any(key.lower().startswith("output") for key in keys)
    return not model_file.input_names(model).issuperset(keys)


def fits_no_input(data_set: Path, model: Path) -> bool:
    """Say whether a packed file is for some other program, such as one of `images` and `labels`."""
    keys = _headers(data_set) if data_set.is_file() else {}
    return bool(keys) and not any(map(ARRAY_KEY.fullmatch, keys)) and model_file.input_names(model).isdisjoint(keys)


def inputs_hash(data_set: Path) -> str:
    """Hash a data set's input files, or the whole of a packed one."""
    if data_set.is_file():
        return digest({data_set.name: sha256(data_set)})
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
