"""Unpack model archives. Only plain files come out, and none outside the folder."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from modeltests.common.errors import CaseError, is_disk_full
from modeltests.suites.model_file import reject_lfs_pointer

SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
MOST_FILES = 100_000
MOST_BYTES = 50 * 10**9


def unpack(archive: Path, folder: Path, shown_as: str, *, zipped: bool = False) -> None:
    """Unpack a tar or zip file into a folder. Errors are CaseErrors, which call the archive `shown_as`."""
    with archive.open("rb") as file:
        reject_lfs_pointer(shown_as, file.read(100))
    folder.mkdir(parents=True, exist_ok=True)
    total = 0
    try:
        for count, (name, size, content) in enumerate(_members(archive, zipped or archive.suffix.lower() == ".zip"), 1):
            inside, total = PurePosixPath(name.replace("\\", "/")), total + size
            if content is None or inside.is_absolute() or ".." in inside.parts:
                raise CaseError(f"{shown_as}: '{name}' is not a plain file inside the archive. Repack it.")
            if count > MOST_FILES or total > MOST_BYTES:
                limits = f"{MOST_FILES} files or {MOST_BYTES / 1e9:g} GB"
                raise CaseError(f"{shown_as}: holds more than {limits}. Unpack it, and give the folder.")
            (folder / inside).parent.mkdir(parents=True, exist_ok=True)
            with content, (folder / inside).open("wb") as file:
                shutil.copyfileobj(content, file)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        if is_disk_full(error):
            raise
        cause = str(error).partition("\n")[0].rstrip(":")
        raise CaseError(f"{shown_as}: cannot be unpacked ({cause}). Get a fresh copy.") from error


def _members(archive: Path, is_zip: bool) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Yield each member's name, size and content. Links and devices have no content."""
    if is_zip:
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                if not info.is_dir():
                    yield info.filename, info.file_size, zipped.open(info)
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if not member.isdir():
                yield member.name, member.size, tar.extractfile(member) if member.isfile() else None
