"""Read the arrays of an .npz file a few rows at a time, whether it is compressed or not. Nothing is unpickled."""

import io
import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from modeltests.common.errors import UserError
from modeltests.suites.model_file import reject_lfs_pointer

LABELS = "labels"  # the key of the right classes, in a file of samples


class Rows:
    """One stored array, which is read from its first row to its last."""

    def __init__(self, path: Path, key: str, file: IO[bytes], scratch: Path) -> None:
        self._path, self._key, self._file, self._scratch = path, key, file, scratch
        with _reading(path):
            read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            self.shape, self._by_columns, self._dtype = read(file)
        self._mapped: Any = None

    def __getitem__(self, rows: slice) -> Any:
        if self._dtype.hasobject:
            remedy = "Save numbers or strings, or give samples of varying shapes as a folder of data sets."
            raise UserError(f"{self._path}: '{self._key}' holds pickled objects, which are never loaded. {remedy}")
        shape = (min(rows.stop, self.shape[0]) - rows.start, *self.shape[1:])
        with _reading(self._path):
            if not self._by_columns:
                return read_array(self._file, self._dtype, shape)
            if self._mapped is None:  # as pandas stores a table: each row is spread over the whole array
                with tempfile.TemporaryFile(dir=self._scratch) as copy:
                    shutil.copyfileobj(self._file, copy)
                    self._mapped = np.memmap(copy, self._dtype, "r", shape=self.shape, order="F")
            return read_array(io.BytesIO(self._mapped[rows].tobytes()), self._dtype, shape)


def open_arrays(stack: ExitStack, path: Path, scratch: Path) -> dict[str, Rows]:
    """Open each array of an .npz file by its key, or the one of an .npy file. Raises UserError."""
    with _reading(path):
        file = stack.enter_context(path.open("rb"))
        reject_lfs_pointer(path, start := file.read(100))
        file.seek(0)
        if start.startswith(npy.MAGIC_PREFIX):
            return {path.stem: Rows(path, path.stem, file, scratch)}
        archive = stack.enter_context(zipfile.ZipFile(file))
        keys = {name.removesuffix(".npy"): name for name in archive.namelist() if name.endswith(".npy")}
        return {key: Rows(path, key, stack.enter_context(archive.open(name)), scratch) for key, name in keys.items()}


def read_array(file: Any, dtype: np.dtype[Any], shape: Sequence[int]) -> Any:
    """Read an array's bytes, with any text as ONNX holds it. Raises ValueError if there are too few."""
    array = np.frombuffer(file.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    if dtype.kind in "SU":
        return (np.char.decode(array) if dtype.kind == "S" else array).astype(object)
    return array.astype(dtype.newbyteorder("="), copy=False)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}. Check its permissions.") from None
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        remedy = "Write it with numpy.savez, or get a fresh copy."
        raise UserError(f"{path}: not an .npz file that can be read ({error}). {remedy}") from None
