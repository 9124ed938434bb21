"""The parent's handle on one worker process."""

import errno
import json
import os
import select
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any, cast

from modeltests.backends.failures import Failure, TaskFailed
from modeltests.backends.host import out_of_memory_kills
from modeltests.builds.build import START_LIMIT_S, Process
from modeltests.common.activity import doing
from modeltests.common.codec import decode, to_json
from modeltests.common.text import printable
from modeltests.results.records import Status
from modeltests.worker.tasks import Reply, Survey, Task, Try

_LOG_LIMIT_BYTES = 1 << 20
_GROWTH_LIMITS_BYTES = {False: 200 << 20, True: 3 << 30}  # on a GPU, CUDA's libraries alone take over a gigabyte
_GATHER_S = 0.01  # for several answers to come, so that each does not wake the parent


@dataclass(frozen=True)
class Answer:
    """What a worker answered to one task of a series. It stands in for that worker when the task is asked for."""

    task: Task[Any]
    outcome: Any  # the reply, or a TaskFailed
    log: str
    seconds: float
    worker: "Worker"
    was_used: bool  # whether the worker had had anything to do with a model before this task
    final: bool  # whether it passed or was refused, so that no retry can follow

    def call(self, task: Task[Reply], folder: Path, timeout_s: float) -> Reply:
        """Return or raise what the worker did."""
        assert task == self.task
        if isinstance(self.outcome, TaskFailed):
            raise self.outcome
        return cast(Reply, self.outcome)

    def new_output(self) -> str:
        """Return what the worker printed meanwhile."""
        return self.log


class Worker:
    """One worker. It leads its own process group, so that Ctrl-C does not reach it and its children die with it."""

    def __init__(self, start: Callable[[socket.socket, IO[bytes]], Process], scratch: Path, *, on_gpu: bool) -> None:
        with ExitStack() as files:
            self._log = files.enter_context(tempfile.TemporaryFile("a+b", dir=scratch))
            self._phase = files.enter_context(tempfile.NamedTemporaryFile(prefix="phase-", dir=scratch))
            ours, theirs = socket.socketpair()
            self._connection = files.enter_context(Connection(ours.detach()))
            with theirs:
                self.process = start(theirs, self._log)
            self._files = files.pop_all()
        self._waiting = select.poll()
        self._waiting.register(self._connection, select.POLLIN)
        self._log_read, self._kills_before = 0, out_of_memory_kills()
        self._first_memory: int | None = None
        self._last: dict[str, Any] = {}  # its latest message
        self._memory, self._allowance = 0, _GROWTH_LIMITS_BYTES[on_gpu]
        self.used = False  # whether it has had anything to do with a model
        self.suspect = False  # whether a failure may have left something behind in it, or come from something left

    def call(self, task: Task[Reply], folder: Path, timeout_s: float) -> Reply:
        """Have it do a task, or raise TaskFailed. The time limit does not count the worker's own start."""
        self._send([(task, folder)])
        return self._answer(task, timeout_s)

    def call_ahead(self, series: Sequence[tuple[Task[Any], Path]], timeout_s: float) -> list[Answer]:
        """Have it do tasks of one kind, each in its folder and in time. It stops after any that may need a retry."""
        was_used = self.used
        self._send(series)
        answers: list[Answer] = []
        for task, _ in series:
            started, self._last = time.monotonic(), {}
            if not self._waiting.poll(0):
                time.sleep(_GATHER_S)
            try:
                outcome = self._answer(task, timeout_s)
            except TaskFailed as failure:
                outcome = failure
            log, final = self.new_output(self._last.get("printed")), self._last.get("final", False)
            seconds = self._last.get("seconds", time.monotonic() - started)
            answers.append(Answer(task, outcome, log, seconds, self, was_used or bool(answers), final))
            if not final:
                break
        return answers

    def _send(self, series: Sequence[tuple[Task[Any], Path]]) -> None:
        kind = type(series[0][0])
        self.suspect = True
        self.used |= kind not in (Survey, Try)
        if self._first_memory is None:
            self._await_reply(START_LIMIT_S)
            self._first_memory = self._memory
        request = {"kind": f"{kind.__module__}:{kind.__name__}", "series": series, "phase": self._phase.name}
        with suppress(ConnectionError):  # waiting for the answer reports a dead worker
            self._connection.send_bytes(to_json(request).encode())

    def _answer(self, task: Task[Reply], timeout_s: float) -> Reply:
        self.suspect = True
        try:
            reply = self._await_reply(timeout_s)
        except TaskFailed as failure:
            self.suspect = not failure.harmless
            raise
        self.suspect = False
        return cast(Reply, decode(task.reply, reply))

    @property
    def healthy(self) -> bool:
        """Whether another model can trust it: nothing failed in it, and it has not leaked."""
        return not self.suspect and self._memory - (self._first_memory or 0) < self._allowance

    def new_output(self, until: int | None = None) -> str:
        """Return what the worker has printed since this was last called, up to this many bytes from its start."""
        size = os.fstat(self._log.fileno()).st_size if until is None else until
        start, self._log_read = max(self._log_read, size - _LOG_LIMIT_BYTES), size
        printed = os.pread(self._log.fileno(), size - start, start) if size > start else b""
        return printable(printed.decode(errors="replace"))

    def kill(self) -> None:
        """Kill the worker and its children."""
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        if self.process.returncode is None:  # a new one may not lead its group yet
            with suppress(OSError):
                os.kill(self.process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # one stuck in a driver must not hold up the run
            self.process.wait(30)

    def close(self) -> None:
        """Kill it, and close its socket and its files."""
        self.kill()
        with suppress(FileNotFoundError):
            self._files.close()

    def _await_reply(self, timeout_s: float) -> Any:
        with doing(self._doing):
            return self._reply(timeout_s)

    def _reply(self, timeout_s: float) -> Any:
        deadline = time.monotonic() + timeout_s
        while not self._waiting.poll(1000 * min(1.0, max(0.0, deadline - time.monotonic()))):
            if self.process.poll() is not None and not self._waiting.poll(0):  # its child may keep the socket open
                raise self._death()
            if time.monotonic() >= deadline:
                self.kill()
                raise TaskFailed(Status.TIMEOUT, f"stopped after {timeout_s:g} s (--timeout) while {self._doing()}")
        try:
            message = self._last = json.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise self._death() from None
        self._memory = message["memory"]
        if "status" in message:
            raise TaskFailed(Status(message["status"]), message["message"], Failure(message["kind"]))
        if "disk_full" in message:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), message["disk_full"])
        return message["done"]

    def _doing(self) -> str:
        said = os.pread(self._phase.fileno(), 1 << 16, 0).partition(b"\0")[0]
        return said.decode(errors="surrogateescape") or "starting the worker"

    def _death(self) -> TaskFailed:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.kill()
        code = self.process.returncode
        if code is None or code >= 0:
            return TaskFailed(Status.CRASH, f"the worker exited with code {code} while {self._doing()}")
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        if -code == signal.SIGKILL and out_of_memory_kills() > self._kills_before:
            name += " (out of memory)"
        text = f"the worker was killed by {name} while {self._doing()}"
        return TaskFailed(Status.CRASH, text, Failure.OUT_OF_MEMORY if -code == signal.SIGKILL else Failure.OTHER)
