"""Locks between processes. The kernel drops them when the holder dies, even by SIGKILL."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from modeltests.common.activity import doing


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True, quiet: bool = False) -> Iterator[None]:
    """Lock a folder, or a file that is created if need be.

    Raises BlockingIOError unless `wait`. A long wait is mentioned unless `quiet`.
    """
    descriptor = os.open(path, os.O_RDONLY if path.exists() else os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        with nullcontext() if quiet else doing(f"waiting for another run or task to let go of {path}"):
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
