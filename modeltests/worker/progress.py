"""Leave word of what a task is doing, so that a crash or a timeout can name the phase."""

import os
from contextlib import suppress


class Progress:
    """Writes the phase to a file, which the parent reads only if it has to. A message would wake it each time."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self("starting the task")

    def __call__(self, phase: str) -> None:
        """Say what the task does from now on."""
        self.phase = phase
        with suppress(OSError):
            os.pwrite(self._descriptor, phase.encode(errors="surrogateescape") + b"\0", 0)
