"""Temporary folders that are deleted however their owner ends."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from modeltests.common.locks import locked
from modeltests.common.signals import uninterrupted

PREFIX = "modeltests-"
MARKER = ".made-by-modeltests"


@contextmanager
def temporary_folder(parent: Path, prefix: str) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        yield folder
    finally:
        with uninterrupted():
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_root(parent: Path | None) -> Iterator[Path]:
    """One command's scratch folder. Those that killed commands left beside it are removed first."""
    parent = Path(parent or tempfile.gettempdir()).resolve()
    parent.mkdir(parents=True, exist_ok=True)
    for marker in parent.glob(f"{PREFIX}*/{MARKER}"):
        with suppress(OSError), locked(marker, wait=False):
            shutil.rmtree(marker.parent)
    with temporary_folder(parent, PREFIX) as folder, locked(folder / "new"):
        (folder / "new").rename(folder / MARKER)  # the marker is never seen unlocked
        yield folder
