"""Tell the parent what a task is doing, so that a crash or a timeout can name the phase."""

from collections.abc import Callable


class Progress:
    def __init__(self, send: Callable[[str], None]) -> None:
        self.phase = "starting"
        self._send = send

    def __call__(self, phase: str) -> None:
        self.phase = phase
        self._send(phase)
