"""The parent's end of `worker/forks.py`."""

import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from modeltests.builds.build import START_LIMIT_S, Build

_UNKNOWN = 255  # the exit code of a worker whose source has died too


class ForkSource:
    """A process that forks workers. If it cannot, or has died, the caller starts them from scratch."""

    def __init__(self, build: Build, script: list[str], variables: dict[str, str | None]) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(START_LIMIT_S)
        self._asking = threading.Lock()
        with theirs, Path(os.devnull).open("wb") as nowhere:  # a worker that is started slowly shows any error
            self._process = build.start(script, variables, theirs, nowhere)
        self.pid = self._process.pid

    def await_start(self) -> None:
        """Wait until it has imported the runtime."""
        self.ask(b"ready\n", [])

    def fork(self, channel: socket.socket, log: IO[bytes]) -> "Forked | None":
        """Start a worker on this socket and log, or return None if it cannot."""
        answer = self.ask(b"fork\n", [channel.fileno(), log.fileno()])
        return Forked(int(answer), self) if answer else None

    def ask(self, request: bytes, descriptors: list[int]) -> bytes:
        """Send one request, and return the answer. That is empty if the process is gone."""
        with self._asking:
            try:
                socket.send_fds(self._socket, [request], descriptors)
                return self._socket.recv(64).strip()
            except BaseException as error:
                self._socket.close()  # a late answer must not be taken for the next one
                if isinstance(error, OSError):
                    return b""
                raise

    def close(self) -> None:
        """Kill the process."""
        with suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(30)
        with self._asking:
            self._socket.close()


class Forked:
    """A forked worker, with as much of `subprocess.Popen` as its handle needs."""

    def __init__(self, pid: int, source: ForkSource) -> None:
        self.pid, self._source = pid, source
        self.returncode: int | None = None
        self._polling = threading.Lock()

    def poll(self) -> int | None:
        """Return the exit code, or None while it runs."""
        with self._polling:
            if self.returncode is None:
                answer = self._source.ask(b"poll %d\n" % self.pid, [])
                if answer and answer != b"-":
                    self.returncode = int(answer)
                elif not answer and not self._runs():
                    self.returncode = _UNKNOWN
            return self.returncode

    def wait(self, timeout: float) -> int:
        """Wait for the exit code. Raises subprocess.TimeoutExpired."""
        deadline, pause_s = time.monotonic() + timeout, 0.0005
        while (code := self.poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("a worker", timeout)
            time.sleep(pause_s := min(2 * pause_s, 0.05))
        return code

    def _runs(self) -> bool:
        import psutil  # slow to import, and hardly ever needed

        with suppress(psutil.Error):
            return bool(psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE)
        return False
