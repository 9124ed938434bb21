"""What runs on a node, as a Ray actor: the same executor as in a local run."""

import json
import os
import shutil
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from modeltests.common.cache import Cache
from modeltests.common.codec import decode, to_json
from modeltests.common.errors import MachineError
from modeltests.common.scratch import scratch_root
from modeltests.options.settings import Settings
from modeltests.results.records import Result
from modeltests.runner import machine
from modeltests.runner.executor import Job, LocalExecutor
from modeltests.runner.fingerprints import our_code
from modeltests.runner.machine import Setup
from modeltests.runner.outcomes import Finished
from modeltests.runner.ray import transfer
from modeltests.worker.parent.pool import open_pool

_THREADS = "OMP_NUM_THREADS"


@dataclass(frozen=True)
class Delivery:
    """A result on its way from a node."""

    result: Result
    log: str
    outputs: dict[str, bytes]  # the files of those that were wrong


class Node:
    """The actor on one node. A ticket names one case, from its first file until it is dropped."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._running: dict[str, Generator[Finished, None, None]] = {}

    def open(self, code: str, settings: Settings, shares: int) -> tuple[Sequence[Setup], int]:
        """Probe the node, and return its targets and how many cases it has room for."""
        if code != our_code():
            raise MachineError("it has another version of modeltests. Install the same one on every node.")
        with suppress(psutil.Error):  # Ray sets this by itself, and it would hold an OpenMP build to one core
            if _THREADS not in psutil.Process(os.getppid()).environ():
                os.environ.pop(_THREADS, None)
        self._scratch = self._stack.enter_context(scratch_root(settings.scratch))
        pool = self._stack.enter_context(open_pool(settings, self._scratch))
        setups = machine.set_up_all(pool, machine.survey(pool, settings.targets, Cache(settings.cache)), settings)
        self._executor = LocalExecutor(pool, setups, settings, shares)
        return setups, self._executor.jobs

    def store(self, ticket: str, parcel: transfer.Parcel) -> None:
        """Write a part of a case's files."""
        transfer.unpack(parcel, self._root(ticket))

    def begin(self, ticket: str, jobs: Sequence[Job], size: int) -> None:
        """Take the pairs of a case whose files have all come."""
        here = [(replace(pair, case=transfer.moved(pair.case, self._root(ticket))), blank) for pair, blank in jobs]
        self._running[ticket] = self._executor.run(here, size)

    def next(self, ticket: str) -> Delivery:
        """Run the case's next pair. Its messages name the files as the user knows them."""
        finished, root = next(self._running[ticket]), str(self._root(ticket))
        result = decode(Result, json.loads(to_json(finished.result).replace(to_json(root)[1:-1], "")))
        outputs = {path.name: path.read_bytes() for path in finished.outputs.iterdir()} if finished.outputs else {}
        if finished.outputs:
            shutil.rmtree(finished.outputs)
        return Delivery(result, finished.log.replace(root, ""), outputs)

    def drop(self, ticket: str) -> None:
        """Delete a case's files."""
        if running := self._running.pop(ticket, None):
            running.close()
        shutil.rmtree(self._root(ticket), ignore_errors=True)

    def close(self) -> None:
        """End the workers, and delete the scratch folder."""
        self._stack.close()

    def _root(self, ticket: str) -> Path:
        return self._scratch / f"case-{ticket}"
