"""Hashing files, and replacing them in one step."""

import functools
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

CHUNK_BYTES = 1 << 20


def absolute(path: str | Path) -> Path:
    """An absolute path with no `..`, whose symbolic links keep their names."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def in_any_case(path: Path) -> Path:
    """For a path that was written on Windows: the one file that it names in some letter case, or else itself."""
    if os.path.lexists(path) or path.parent == path:
        return path
    parent = in_any_case(path.parent)
    try:
        alike = [entry for entry in parent.iterdir() if entry.name.casefold() == path.name.casefold()]
    except OSError:
        alike = []
    return parent / (alike[0] if len(alike) == 1 else path).name


def sha256(path: Path) -> str:
    """The file's hash. A file that has not changed is read once in a process."""
    stat = path.stat()
    return _sha256(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@functools.lru_cache(maxsize=4096)
def _sha256(path: Path, _version: tuple[int, ...]) -> str:
    state = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            state.update(chunk)
    return state.hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. The caller must be the only writer."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
