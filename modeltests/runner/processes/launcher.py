"""Where workers run: under a Python interpreter here, unless a workflow supplies another place, such as an image."""

import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Protocol

from modeltests.common.errors import MachineError

START_LIMIT_S = 300


class Process(Protocol):
    pid: int
    returncode: Any

    def poll(self) -> int | None: ...

    def wait(self, timeout: float) -> int: ...


class Launcher(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def image(self) -> str | None: ...

    def start(
        self, script: Sequence[str], variables: dict[str, str | None], channel: socket.socket, log: IO[bytes]
    ) -> Process:
        """In a session of its own. The script's last argument says where `channel` is. None unsets a variable."""

    def stop(self, process: Process) -> None:
        """Whatever is left of it once its process group has been killed."""


@dataclass(frozen=True)
class Interpreter:
    name: str = sys.executable
    image: str | None = None
    variables: dict[str, str | None] = field(default_factory=dict)  # over this process's own; None unsets one

    def environment(self) -> dict[str, str | None]:
        """Give the variables of its workers. Another interpreter would get this one's ONNX Runtime through two."""
        hidden = {} if self.name == sys.executable else dict.fromkeys(["PYTHONPATH", "PYTHONHOME"])
        return {**os.environ, **hidden, **self.variables}

    def start(
        self, script: Sequence[str], variables: dict[str, str | None], channel: socket.socket, log: IO[bytes]
    ) -> Process:
        try:
            return subprocess.Popen(
                [self.name, "-u", *script, str(channel.fileno())],
                env={name: value for name, value in (self.environment() | variables).items() if value is not None},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[channel.fileno()],
                start_new_session=True,
            )
        except OSError as error:
            raise MachineError(f"{self.name}: cannot be started: {error.strerror}. Check --python.") from error

    def stop(self, process: Process) -> None:
        """Nothing is."""
