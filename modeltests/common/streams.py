"""The command's stdout and stderr. All that it prints passes through here, whoever prints it."""

import io
import os
import sys
import threading
import time
from typing import Any

from modeltests.common.ci_commands import as_plain_text

_CONTEXT_BYTES = 64


class _Guarded(io.RawIOBase):
    """A stream that passes bytes on with no CI command among them. After an error, it drops the rest."""

    last_write = time.monotonic()

    def __init__(self, original: io.TextIOWrapper, *, essential: bool) -> None:
        self._original, self._essential = original, essential
        self._before, self._lock = b"", threading.RLock()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._original.fileno()

    def isatty(self) -> bool:
        return self._original.isatty()

    def write(self, data: Any) -> int:
        with self._lock:
            if plain := as_plain_text(bytes(data), self._before):
                self._before, _Guarded.last_write = (self._before + plain)[-_CONTEXT_BYTES:], time.monotonic()
                try:
                    self._original.buffer.write(plain)
                    self._original.buffer.flush()
                except OSError:
                    os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
                    if self._essential:
                        raise
        return len(data)


def guard_streams() -> None:
    """Put the guard on stdout and stderr. A run goes on without a stream that is closed, or a stderr that fails."""
    for name in ("stdin", "stdout", "stderr"):  # in order, so that each gets its own descriptor and no other file does
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "r" if name == "stdin" else "w"))
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper) and not isinstance(stream.buffer, _Guarded):
            stream.flush()
            guarded: Any = _Guarded(stream, essential=name == "stdout")
            setattr(sys, name, io.TextIOWrapper(guarded, stream.encoding, "backslashreplace", line_buffering=True))


def last_printed() -> float:
    """Give the time of the last output, on `time.monotonic()`."""
    return _Guarded.last_write
