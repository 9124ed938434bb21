"""All the workers of one run. None outlives it."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from modeltests.backends.session import backend_module
from modeltests.backends.targets import TARGETS, Target
from modeltests.common.signals import uninterrupted
from modeltests.runner.launcher import Interpreter, Launcher
from modeltests.runner.process import Worker
from modeltests.runner.settings import Settings
from modeltests.runner.tasks import Reply, Task

_JANITOR = Path(__file__).with_name("janitor.py")


class Stopped(Exception):
    """The run is over, so no more work may start."""


class Pool:
    def __init__(
        self, settings: Settings, scratch: Path, janitor: "subprocess.Popen[bytes]", launcher: Launcher
    ) -> None:
        self.launcher, self.scratch = launcher, scratch
        self._variables: dict[str, str | None] = {"ORT_DISABLE_TELEMETRY": "1", "TMPDIR": str(scratch)}
        if settings.tf32 is not None:  # the TensorRT provider has no option for it
            self._variables["NVIDIA_TF32_OVERRIDE"] = None if settings.tf32 else "0"
        self._janitor = janitor
        self._lock = threading.Lock()
        self._live: set[Worker] = set()
        self._idle: dict[Target, list[Worker]] = {}
        self.stopped = False

    def call(
        self,
        task: Task[Reply],
        folder: Path,
        timeout_s: float,
        log: list[str],
        target: Target = TARGETS["cpu"],
        *,
        reuse: bool,
        variables: dict[str, str] | None = None,
    ) -> Reply:
        """Do a task, and add what it printed to `log`. With `reuse`, it may share a worker with its target's others."""
        reuse = reuse and not variables
        worker = (self._idle_worker(target) if reuse else None) or self._new_worker(target, variables or {})
        try:
            return worker.call(task, folder, timeout_s)
        finally:
            log.append(worker.new_output())
            if reuse and worker.healthy:
                self._idle.setdefault(target, []).append(worker)
            else:
                self._retire(worker)

    @contextmanager
    def own_worker(self, target: Target) -> Iterator[Worker]:
        """A fresh one, for several tasks that belong together."""
        worker = self._new_worker(target, {})
        try:
            yield worker
        finally:
            self._retire(worker)

    def has_idle_worker(self, target: Target) -> bool:
        return bool(self._idle.get(target))

    def retire_idle_gpu_workers(self) -> None:
        """Before a timing: they would hold the GPU's memory, and count as other processes on it."""
        self._retire_idle([target for target in self._idle if target.uses_cuda])

    def stop(self) -> None:
        with self._lock:
            self.stopped = True
            live = list(self._live)
        for worker in live:
            worker.kill()

    def close(self) -> None:
        self.stop()
        self._retire_idle(list(self._idle))

    def _retire_idle(self, targets: list[Target]) -> None:
        for target in targets:
            while worker := self._idle_worker(target):
                self._retire(worker)

    def _idle_worker(self, target: Target) -> Worker | None:
        with suppress(KeyError, IndexError):
            while not (worker := self._idle[target].pop()).healthy:
                self._retire(worker)
            return worker
        return None

    def _new_worker(self, target: Target, variables: dict[str, str]) -> Worker:
        with self._lock, uninterrupted():
            if self.stopped:
                raise Stopped
            worker = Worker(
                self.launcher,
                {**self._variables, **variables},
                self.scratch,
                backend_module(target),
                on_gpu=target.uses_cuda,
            )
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
def open_pool(settings: Settings, scratch: Path, launcher: Launcher | None = None) -> Iterator[Pool]:
    command, quiet = [sys.executable, "-I", "-S", str(_JANITOR), str(scratch)], subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, bufsize=0, start_new_session=True
    ) as janitor:
        pool = Pool(settings, scratch, janitor, launcher or Interpreter(settings.python or sys.executable))
        try:
            yield pool
        finally:
            with uninterrupted():
                pool.close()
                janitor.kill()
