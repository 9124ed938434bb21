"""The workers of one run that see the same GPU. None outlives the run."""

import functools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum
from pathlib import Path
from typing import IO

from modeltests.backends import host
from modeltests.backends.plugins.records import Source
from modeltests.backends.registry import TARGETS, backend_module
from modeltests.backends.session import CUSTOM_OPS_VARIABLE
from modeltests.backends.targets import CPU, Target
from modeltests.builds.build import Build, Process
from modeltests.builds.interpreters import open_interpreter
from modeltests.builds.plugin_files import source_of
from modeltests.common.scratch import MARKER
from modeltests.common.signals import uninterrupted
from modeltests.options.settings import Settings
from modeltests.worker.parent.forks import ForkSource
from modeltests.worker.parent.locks import DeviceLock
from modeltests.worker.parent.process import Worker
from modeltests.worker.tasks import Facts, Reply, Task

_JANITOR = Path(__file__).with_name("janitor.py")
_BOOT = str(Path(__file__).parents[1] / "boot.py")
_FORKED_BACKEND = backend_module(TARGETS["cpu"])


class Stopped(Exception):
    """The run is over, so no more work may start."""


class Need(Enum):
    """The kind of worker that a task needs."""

    ANY = "a healthy worker of this target, which others may use afterwards"
    FRESH = "one that has run nothing, and runs nothing afterwards"
    COLD = "likewise, and started from scratch, so that its start-up time and its memory are what a user would see"


class Pool:
    """Starts, reuses and ends workers."""

    def __init__(
        self,
        settings: Settings,
        scratch: Path,
        janitor: IO[bytes],
        build: Build,
        lock: DeviceLock,
        gpu: str | None,
    ) -> None:
        self.build, self.scratch, self.lock, self._isolates = build, scratch, lock, settings.isolates
        self.custom_ops = list(dict.fromkeys(settings.custom_ops))
        self._variables = {
            CUSTOM_OPS_VARIABLE: json.dumps(self.custom_ops),  # even if there are none, so that nothing else names any
            "ORT_DISABLE_TELEMETRY": "1",
            "TMPDIR": str(scratch),
            **host.gpu_variables(gpu, settings.tf32),
        }
        self.gpu, self._settings = gpu, settings
        self.surveys: dict[bool, Facts] = {}  # by whether they looked at the GPU
        self._janitor = janitor
        self._guard = threading.Lock()
        self._live: set[Worker] = set()
        self._idle: dict[Target, list[Worker]] = {}
        self._empty: list[Path] = []
        self._source = None if build.image else ForkSource(build, [_BOOT, _FORKED_BACKEND, "forks"], self._variables)
        if self._source:
            self._tell_janitor(f"+{self._source.pid}")
        self.stopped = False

    @functools.cached_property
    def plugin_sources(self) -> list[Source]:
        """Where its workers find the plugins of its settings."""
        return [source_of(plugin, self._settings, self.scratch) for plugin in dict.fromkeys(self._settings.plugins)]

    @contextmanager
    def worker(self, target: Target, need: Need, variables: dict[str, str] | None = None) -> Iterator[Worker]:
        """Lend a worker for the block. One with `variables` of its own is started from scratch."""
        if variables or (need is Need.ANY and self._isolates):
            need = Need.COLD if variables else Need.FRESH
        worker = (self._idle_worker(target) if need is Need.ANY else None) or self._start(target, need, variables or {})
        try:
            yield worker
        finally:
            if need is Need.ANY and worker.healthy:
                self._idle.setdefault(target, []).append(worker)
            else:
                self._retire(worker)

    def call(
        self,
        task: Task[Reply],
        folder: Path,
        timeout_s: float,
        log: list[str],
        target: Target = TARGETS["cpu"],
        need: Need = Need.ANY,
        variables: dict[str, str] | None = None,
    ) -> Reply:
        """Do a task, and add what it printed to `log`."""
        with self.worker(target, need, variables) as worker:
            try:
                return worker.call(task, folder, timeout_s)
            finally:
                log.append(worker.new_output())

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Lend an empty folder. It is deleted with all that it holds, or serves the next pair if it holds nothing."""
        try:
            folder = self._empty.pop()
        except IndexError:
            folder = Path(tempfile.mkdtemp(prefix="pair-", dir=self.scratch))
        try:
            yield folder
        finally:
            if os.listdir(folder):
                shutil.rmtree(folder, ignore_errors=True)
            else:
                self._empty.append(folder)

    def retire_idle_gpu_workers(self) -> None:
        """End the idle workers on the GPU, which would hold its memory and count as other processes in a timing."""
        self.retire_idle([target for target in list(self._idle) if target.provider != CPU])

    def retire_idle(self, targets: list[Target] | None = None) -> None:
        """End the idle workers of these targets, or of all."""
        for target in list(self._idle) if targets is None else targets:
            while worker := self._idle_worker(target):
                self._retire(worker)

    def stop(self) -> None:
        """Kill every worker, and start no more."""
        with self._guard:
            self.stopped = True
            live = list(self._live)
        for worker in live:
            worker.kill()
            self.build.stop(worker.process)

    def close(self) -> None:
        """Kill every worker, and release what they held."""
        with uninterrupted():
            self.stop()
            self.retire_idle()
            if self._source:
                self._source.close()

    def _idle_worker(self, target: Target) -> Worker | None:
        try:
            return self._idle[target].pop()
        except (KeyError, IndexError):
            return None

    def _start(self, target: Target, need: Need, variables: dict[str, str]) -> Worker:
        backend = backend_module(target)
        source = self._source if need is not Need.COLD and backend == _FORKED_BACKEND else None

        def start(channel: socket.socket, log: IO[bytes]) -> Process:
            forked = source.fork(channel, log) if source else None
            return forked or self.build.start([_BOOT, backend], {**self._variables, **variables}, channel, log)

        if source:
            source.await_start()
        with self._guard, uninterrupted():
            if self.stopped:
                raise Stopped
            worker = Worker(start, self.scratch, on_gpu=target.provider != CPU)
            self._live.add(worker)
            self._tell_janitor(f"+{worker.process.pid}")
        return worker

    def _retire(self, worker: Worker) -> None:
        worker.close()
        self.build.stop(worker.process)
        with self._guard:
            self._live.discard(worker)
            self._tell_janitor(f"-{worker.process.pid}")

    def _tell_janitor(self, line: str) -> None:
        with suppress(OSError, ValueError):
            self._janitor.write(f"{line}\n".encode())


@contextmanager
def open_janitor(scratch: Path) -> Iterator[IO[bytes]]:
    """Start the janitor, and yield its input. It does nothing unless this process is killed outright."""
    command, quiet = [sys.executable, "-I", "-S", str(_JANITOR), str(scratch), MARKER], subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, bufsize=0, start_new_session=True
    ) as janitor:
        assert janitor.stdin
        try:
            yield janitor.stdin
        finally:
            with suppress(OSError):
                janitor.stdin.write(b"done\n")


@contextmanager
def open_pool(
    settings: Settings,
    scratch: Path,
    build: Build | None = None,
    lock: DeviceLock | None = None,
    gpu: str | None = None,
) -> Iterator[Pool]:
    """Open a pool, which starts to import the runtime at once. With `gpu`, its workers see that GPU alone."""
    with open_janitor(scratch) as janitor, ExitStack() as stack:
        build = build or stack.enter_context(open_interpreter(settings))
        with uninterrupted():
            pool = Pool(settings, scratch, janitor, build, lock or DeviceLock(), gpu)
            stack.callback(pool.close)
        yield pool
