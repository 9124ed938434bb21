"""Hashing files, and replacing them in one step."""

import functools
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

CHUNK_BYTES = 1 << 20


def absolute(path: str | Path) -> Path:
    """Return an absolute path with no `..`, whose symbolic links keep their names."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def in_any_case(path: Path) -> Path:
    """Find the one file that a path from Windows names in some letter case, or else return the path itself."""
    if os.path.lexists(path) or path.parent == path:
        return path
    parent = in_any_case(path.parent)
    try:
        alike = [entry for entry in parent.iterdir() if entry.name.casefold() == path.name.casefold()]
    except OSError:
        alike = []
    return parent / (alike[0] if len(alike) == 1 else path).name


def spellings(path: Path) -> list[Path]:
    """List the files that have this name in some letter case. A folder that has not changed is listed once."""
    try:
        names = _spellings(str(path.parent), path.name.casefold(), version_of(path.parent))
    except OSError:  # one that cannot be listed may still hold the file
        names = [path.name] if os.path.lexists(path) else []
    return [path.with_name(name) for name in names]


@functools.lru_cache(maxsize=64)
def _spellings(folder: str, folded: str, _version: "Version") -> list[str]:
    return sorted(name for name in os.listdir(folder) if name.casefold() == folded)


class Version(NamedTuple):
    """The facts about a file that change whenever its content does."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def version_of(path: Path) -> Version:
    """Look up a file's current version."""
    stat = path.stat()
    return Version(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def sha256(path: Path, version: Version | None = None) -> str:
    """Hash a file. One that has not changed is read once in a process."""
    return _sha256(str(path), version or version_of(path))


@functools.lru_cache(maxsize=4096)
def _sha256(path: str, version: Version) -> str:
    state, descriptor = hashlib.sha256(), os.open(path, os.O_RDONLY)
    try:
        while chunk := os.read(descriptor, min(CHUNK_BYTES, version.size + 1)):
            state.update(chunk)
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(descriptor)
    return state.hexdigest()


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is whole. The caller must be the only writer.

    Unless it is `durable`, it is safe from a kill, but not from a power cut.
    """
    partial = path.with_name(partial_name(path.name))
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def partial_name(name: str) -> str:
    """Return the hidden name that `replacing` gives a file until it is whole."""
    return f".{name}.partial"


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Write a file so that a reader sees either the old content or all of the new."""
    with replacing(path, durable=durable) as file:
        file.write(content)


def copy_file(source: Path, destination: Path, *, durable: bool = False) -> None:
    """Copy a file so that it appears whole or not at all, creating its folder."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as original, replacing(destination, durable=durable) as copied:
        shutil.copyfileobj(original, copied)


def copy_files(source: Path, destination: Path) -> None:
    """Copy all the files in a folder. Unlike `shutil.copytree`, it raises the first error as it is, with its cause."""
    for path in filter(Path.is_file, source.rglob("*")):
        copy_file(path, destination / path.relative_to(source))
