"""All the workers of one run. None outlives it."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from modeltests.common.signals import uninterrupted
from modeltests.runner.process import Worker
from modeltests.runner.tasks import Reply, Task

_JANITOR = Path(__file__).with_name("janitor.py")


class Stopped(Exception):
    """The run is over, so no more work may start."""


class Pool:
    def __init__(self, python: str | None, scratch: Path, janitor: "subprocess.Popen[bytes]") -> None:
        self.python = python or sys.executable
        self.scratch = scratch
        self._variables = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", "TMPDIR": str(scratch)}
        if self.python != sys.executable:  # these would hand it this interpreter's ONNX Runtime
            self._variables.pop("PYTHONPATH", None)
            self._variables.pop("PYTHONHOME", None)
        self._janitor = janitor
        self._lock = threading.Lock()
        self._live: set[Worker] = set()
        self._idle: dict[str, list[Worker]] = {}
        self.stopped = False

    def call(
        self, task: Task[Reply], folder: Path, timeout_s: float, log: list[str], *, reuse: str | None = None
    ) -> Reply:
        """Do a task, and add what it printed to `log`. Tasks with the same `reuse` may share a worker."""
        worker = self._take(reuse)
        try:
            return worker.call(task, folder, timeout_s)
        finally:
            log.append(worker.new_output())
            if reuse and worker.healthy:
                self._idle.setdefault(reuse, []).append(worker)
            else:
                self._retire(worker)

    def stop(self) -> None:
        with self._lock:
            self.stopped = True
            live = list(self._live)
        for worker in live:
            worker.kill()

    def close(self) -> None:
        self.stop()
        for idle in self._idle.values():
            while idle:
                self._retire(idle.pop())

    def _take(self, reuse: str | None) -> Worker:
        with suppress(KeyError, IndexError):
            while not (worker := self._idle[reuse or ""].pop()).healthy:
                self._retire(worker)
            return worker
        with self._lock, uninterrupted():
            if self.stopped:
                raise Stopped
            worker = Worker(self.python, self._variables, self.scratch)
            self._live.add(worker)
            self._tell_janitor(f"+{worker.pid}")
        return worker

    def _retire(self, worker: Worker) -> None:
        worker.close()
        with self._lock:
            self._live.discard(worker)
            self._tell_janitor(f"-{worker.pid}")

    def _tell_janitor(self, line: str) -> None:
        assert self._janitor.stdin
        with suppress(OSError, ValueError):
            self._janitor.stdin.write(f"{line}\n".encode())


@contextmanager
def open_pool(python: str | None, scratch: Path) -> Iterator[Pool]:
    command, quiet = [sys.executable, "-I", "-S", str(_JANITOR), str(scratch)], subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, bufsize=0, start_new_session=True
    ) as janitor:
        pool = Pool(python, scratch, janitor)
        try:
            yield pool
        finally:
            with uninterrupted():
                pool.close()
                janitor.kill()
