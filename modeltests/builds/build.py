"""`Build`: one ONNX Runtime that workers can be started on.

A wheel or a release is installed first, and is then an `Interpreter`. `finding.py` adds images.
"""

import os
import socket
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Protocol

from modeltests.common.errors import MachineError

START_LIMIT_S = 300


class Process(Protocol):
    """What a worker's handle needs of `subprocess.Popen`."""

    pid: int
    returncode: Any

    def poll(self) -> int | None:
        """Return the exit code, or None while it runs."""

    def wait(self, timeout: float) -> int:
        """Wait for the exit code."""


@dataclass(frozen=True)
class Build(ABC):
    """One ONNX Runtime under test: that of an interpreter or an image, or a plugin on top of one."""

    name: str = sys.executable  # the interpreter's path, or the image's name
    image: str | None = None  # the image's id
    plugin: str | None = None  # where the build was named by a plugin, which takes the place of --plugin

    @property
    def spec(self) -> str:
        """The words that name it again, as --base and --new take them."""
        return self.plugin or self.image or self.name

    @abstractmethod
    def start(
        self, script: Sequence[str], variables: dict[str, str | None], channel: socket.socket, log: IO[bytes]
    ) -> Process:
        """Start a script in a session of its own. Its last argument says where `channel` is. None unsets a variable."""

    @abstractmethod
    def stop(self, process: Process) -> None:
        """Remove whatever is left of a worker whose process group has been killed."""


@dataclass(frozen=True)
class Interpreter(Build):
    """The build that a Python interpreter on this machine has."""

    variables: dict[str, str | None] = field(default_factory=dict)  # over this process's own; None unsets one

    def environment(self) -> dict[str, str | None]:
        """Give its workers' variables, without those that would show them this interpreter's ONNX Runtime."""
        hidden = {} if self.name == sys.executable else dict.fromkeys(["PYTHONPATH", "PYTHONHOME"])
        return {**os.environ, **hidden, **self.variables}

    def start(
        self, script: Sequence[str], variables: dict[str, str | None], channel: socket.socket, log: IO[bytes]
    ) -> Process:
        """Start a script under this interpreter."""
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
        """Do nothing, since such a worker leaves nothing."""
