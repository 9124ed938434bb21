"""Temporary folders that are deleted however their owner ends."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from modeltests.common.locks import locked
from modeltests.common.signals import uninterrupted

PREFIX = "modeltests-"
MARKER = ".made-by-modeltests"
_NAME_BYTES = 8


@contextmanager
def temporary_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Make a private folder in `parent`, and delete it after the block."""
    folder = _new_folder(parent, prefix)
    try:
        yield folder
    finally:
        with uninterrupted():
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_root(parent: Path | None) -> Iterator[Path]:
    """Make one command's scratch folder, after removing those that killed commands left beside it.

    At every moment it is either empty or marked, so no kill leaves one that the next command cannot tell for ours.
    """
    parent = Path(parent or tempfile.gettempdir()).resolve()
    parent.mkdir(parents=True, exist_ok=True)
    for marker in parent.glob(f"{PREFIX}*/{MARKER}"):
        with suppress(OSError), locked(marker, wait=False):
            remove_root(marker.parent)
    for empty in parent.glob(PREFIX + "[0-9a-f]" * 2 * _NAME_BYTES):
        with suppress(OSError):
            empty.rmdir()
    with ExitStack() as stack:
        while True:  # another command may sweep it away before it is locked
            folder = _new_folder(parent, PREFIX)
            stack.callback(remove_root, folder)
            with suppress(FileNotFoundError):
                stack.enter_context(locked(folder / MARKER))
                (folder / MARKER).stat()
                break
        yield folder


def remove_root(folder: Path) -> None:
    """Delete a scratch folder. Its marker goes last, so that a later command can finish the job."""
    with uninterrupted(), suppress(OSError):
        for path in (path for path in folder.iterdir() if path.name != MARKER):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
        if all(path.name == MARKER for path in folder.iterdir()):
            shutil.rmtree(folder)


def _new_folder(parent: Path, prefix: str) -> Path:
    folder = parent / f"{prefix}{os.urandom(_NAME_BYTES).hex()}"
    folder.mkdir(0o700)
    return folder
