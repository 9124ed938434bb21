"""The parent's handle on one worker process."""

import errno
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast

import psutil

from modeltests.backends.host import out_of_memory_kills
from modeltests.common.codec import decode, encode
from modeltests.common.text import printable
from modeltests.results.records import Status
from modeltests.runner.launcher import Launcher
from modeltests.runner.tasks import Reply, Task, TaskFailed

_BOOT = Path(__file__).parent / "worker" / "boot.py"
_START_LIMIT_S = 300
_LOG_LIMIT_BYTES = 1 << 20
_GROWTH_LIMITS_BYTES = {False: 200 << 20, True: 3 << 30}  # on a GPU, CUDA's libraries alone take over a gigabyte


class Worker:
    """It leads its own process group, so that Ctrl-C does not reach it and its children die with it."""

    def __init__(
        self, launcher: Launcher, variables: dict[str, str | None], scratch: Path, backend: str, *, on_gpu: bool = False
    ) -> None:
        self._log = tempfile.TemporaryFile("a+b", dir=scratch)  # noqa: SIM115
        self._log_read = 0
        ours, theirs = socket.socketpair()
        self._connection, self._launcher = Connection(ours.detach()), launcher
        self._first_memory: int | None = None
        self._failed = False
        self._allowance = _GROWTH_LIMITS_BYTES[on_gpu]
        with theirs:
            self._process = launcher.start([str(_BOOT), backend], variables, theirs, self._log)
        self.pid = self._process.pid

    def call(self, task: Task[Reply], folder: Path, timeout_s: float) -> Reply:
        """Raises TaskFailed. The time limit does not count the worker's own start."""
        self._failed = True
        if self._first_memory is None:
            self._await_reply("starting the worker", _START_LIMIT_S)
            self._first_memory = self._memory()
        request = {"task": type(task).__name__, "body": encode(task), "folder": str(folder)}
        with suppress(ConnectionError):  # a dead worker is reported below
            self._connection.send_bytes(json.dumps(request).encode())
        try:
            reply = self._await_reply("starting the task", timeout_s)
        except TaskFailed as failure:
            self._failed = not failure.harmless
            raise
        self._failed = False
        return cast(Reply, decode(task.reply, reply))

    @property
    def healthy(self) -> bool:
        """Whether another model can trust it: nothing failed in it, and it has not leaked."""
        if self._failed or self._first_memory is None or self._process.poll() is not None:
            return False
        return self._memory() - self._first_memory < self._allowance

    def new_output(self) -> str:
        """What the worker printed since this was last asked."""
        size = os.fstat(self._log.fileno()).st_size
        start, self._log_read = max(self._log_read, size - _LOG_LIMIT_BYTES), size
        return printable(os.pread(self._log.fileno(), size - start, start).decode(errors="replace"))

    def kill(self) -> None:
        with suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # one stuck in a driver must not hold up the run
            self._process.wait(30)
        self._launcher.stop(self._process)

    def close(self) -> None:
        self.kill()
        self._connection.close()
        self._log.close()

    def _memory(self) -> int:
        try:
            return psutil.Process(self.pid).memory_info().rss
        except psutil.Error:
            return 0

    def _await_reply(self, phase: str, timeout_s: float) -> Any:
        deadline, kills_before = time.monotonic() + timeout_s, out_of_memory_kills()
        while (left := deadline - time.monotonic()) > 0:
            try:
                dead = self._process.poll() is not None  # its child may be keeping the socket open
                if not self._connection.poll(0 if dead else min(left, 1.0)):
                    if dead:
                        raise EOFError
                    continue
                message = json.loads(self._connection.recv_bytes())
            except (EOFError, OSError):
                raise TaskFailed(Status.CRASH, self._death(phase, kills_before)) from None
            if "done" in message:
                return message["done"]
            if "status" in message:
                raise TaskFailed(Status(message["status"]), message["message"], harmless=message.get("harmless", False))
            if "disk_full" in message:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), message["disk_full"])
            phase = message["phase"]
        self.kill()
        raise TaskFailed(Status.TIMEOUT, f"stopped after {timeout_s:g} s (--timeout) while {phase}")

    def _death(self, phase: str, kills_before: int) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self.kill()
        code = self._process.returncode
        if code is None or code >= 0:
            return f"the worker exited with code {code} while {phase}"
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        starved = -code == signal.SIGKILL and out_of_memory_kills() > kills_before
        return f"the worker was killed by {name}{' (out of memory)' if starved else ''} while {phase}"
