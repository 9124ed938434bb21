"""The driver's handle on a node."""

import tempfile
import uuid
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from modeltests.common.errors import MachineError, UserError, machine_error
from modeltests.runner.executor import ExecutorLost, Job
from modeltests.runner.machine import Setup
from modeltests.runner.outcomes import Finished
from modeltests.runner.ray import transfer
from modeltests.worker.parent.pool import Stopped


def why(error: RayError) -> str:
    """Describe an error of Ray's in a sentence, without its traceback."""
    cause = error.cause if isinstance(error, RayTaskError) else error
    if isinstance(cause, UserError | OSError):
        return str(machine_error(cause) if isinstance(cause, OSError) else cause)
    if "No module named" in str(error):
        return "it cannot import modeltests. Install it where Ray runs."
    return f"{type(cause).__name__}: {cause}" if isinstance(error, RayTaskError) else "it died, or cannot be reached."


class RemoteExecutor:
    """An executor on a node of the cluster."""

    def __init__(self, name: str, actor: Any, setups: Sequence[Setup], jobs: int, scratch: Path) -> None:
        self.name, self.setups, self.jobs = name, setups, jobs
        self._actor, self._scratch = actor, scratch
        self._stopped = False

    def run(self, jobs: Sequence[Job], size: int) -> Generator[Finished, None, None]:
        """Send a case's files to the node, and run its pairs there. Raises ExecutorLost."""
        ticket = uuid.uuid4().hex
        try:
            for parcel in transfer.pack(
                {case: None for pair, _ in jobs for case in (pair.case, pair.fp16_case) if case}
            ):
                self._ask("store", ticket, parcel)
            self._ask("begin", ticket, jobs, size)
            for pair, _ in jobs:
                delivery = self._ask("next", ticket)
                yield Finished(pair, delivery.result, delivery.log, outputs=self._written(delivery.outputs))
        finally:
            with suppress(ExecutorLost, Stopped, MachineError):
                self._ask("drop", ticket)

    def stop(self) -> None:
        """Ask nothing more of the node."""
        self._stopped = True

    def _ask(self, method: str, *arguments: object) -> Any:
        if self._stopped:
            raise Stopped
        try:
            return ray.get(getattr(self._actor, method).remote(*arguments))
        except RayError as error:
            if self._stopped:
                raise Stopped from None
            if isinstance(error, RayTaskError):  # such as a full disk, which ends a local run too
                raise MachineError(f"{self.name}: {why(error)}") from None
            raise ExecutorLost(f"{self.name} was lost: {why(error)}") from None

    def _written(self, files: dict[str, bytes]) -> Path | None:
        if not files:
            return None
        folder = Path(tempfile.mkdtemp(prefix="wrong-", dir=self._scratch))
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return folder
