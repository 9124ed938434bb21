"""What the runner asks of a runtime."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from modeltests.backends.targets import Target


class ProviderLost(Exception):
    """The runtime went on without the provider that was asked for."""


@dataclass(frozen=True)
class SessionRequest:
    model: Path
    target: Target
    scratch: Path
    options: dict[str, str] = field(default_factory=dict)
    optimise: bool = True


class Session(Protocol):
    def run(self, inputs: dict[str, Any]) -> list[Any]:
        """The outputs in the graph's order, on the host."""

    def bind(self, inputs: dict[str, Any]) -> Callable[[], object]:
        """The call to time: one inference and nothing else. It returns when the device has finished."""

    def placement(self) -> dict[str, int]:
        """Nodes by provider. Asked once, after the runs, of a session that was opened with `trace`."""


def load_runtime(target: Target) -> None:
    """Load a target's libraries ahead of time, so that this is not counted as creating a session."""
    from modeltests.backends.ort import load_libraries

    load_libraries(target)


def open_session(request: SessionRequest, *, trace: bool = False) -> Session:
    from modeltests.backends.ort import OrtSession  # only a worker may load a runtime

    return OrtSession(request, trace=trace)
