"""Validations may run side by side; a timing has its device to itself, against every run on this host.

Each kind of work has a file, which it holds a shared lock on. Work starts, one at a time, by waiting until the
files of the kinds that it must not overlap are free. So nothing starves, and a killed run holds nothing.
"""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from modeltests.backends.provider import HOST
from modeltests.common.activity import doing
from modeltests.common.errors import MachineError

LOCKS_VARIABLE = "MODELTESTS_LOCKS"
CPU = HOST
_KEEPS_OUT = {  # on the host. Work on one GPU leaves the others alone, but a busy CPU slows any timing.
    "cpu-work": ("cpu-timing", "gpu-timing"),
    "gpu-work": ("cpu-timing",),
    "gpu-timing": ("cpu-timing", "cpu-work"),
    "cpu-timing": ("cpu-timing", "cpu-work", "gpu-timing", "gpu-work"),
}
_KEEPS_OUT_ON_A_GPU = {"work": ("timing",), "timing": ("timing", "work")}


class _Thread(threading.local):
    waited_s = 0.0
    inside = False


_thread = _Thread()


def locks_folder() -> Path:
    """Return the folder of the locks, which is the same for every user of this host."""
    folder = Path(os.environ.get(LOCKS_VARIABLE) or "/tmp/modeltests.locks").absolute()
    with suppress(OSError):  # opening a lock reports it
        folder.mkdir(parents=True)
        folder.chmod(0o1777)
    return folder


class DeviceLock:
    """One run's claims on the devices of this host. Claims must not be nested."""

    def __init__(self) -> None:
        self._folder = locks_folder()
        self._turns: dict[str, threading.Lock] = {}
        self._counting = threading.Lock()
        self._inside = self._entries = 0

    @contextmanager
    def shared(self, device: str = CPU) -> Iterator[Callable[[], bool]]:
        """Claim a device for work. Yields a function that says whether other work of this run has overlapped it."""
        with self._claim(device, "work"):
            with self._counting:
                others, entries = self._inside > 1, self._entries
            yield lambda: others or self._entries != entries

    def alone(self, device: str) -> AbstractContextManager[None]:
        """Claim a device for a timing, which nothing may overlap."""
        return self._claim(device, "timing")

    @staticmethod
    def is_held() -> bool:
        """Say whether this thread is inside a claim."""
        return _thread.inside

    @staticmethod
    def unwaited_s() -> float:
        """Read a clock that stands still while this thread waits for a lock, so that a duration is a case's own."""
        return time.monotonic() - _thread.waited_s

    @contextmanager
    def _claim(self, device: str, what: str) -> Iterator[None]:
        assert not _thread.inside, "the inner claim would wait behind a timing that waits for the outer one"
        asked = time.monotonic()
        with ExitStack() as held:
            with doing(self._awaited):
                if device != CPU:
                    held.callback(os.close, self._enter(device, what, _KEEPS_OUT_ON_A_GPU[what]))
                kind = f"{'cpu' if device == CPU else 'gpu'}-{what}"
                held.callback(os.close, self._enter("host", kind, _KEEPS_OUT[kind]))
            _thread.waited_s += time.monotonic() - asked
            self._count(1)
            held.callback(self._count, -1)
            yield

    def _count(self, change: int) -> None:
        _thread.inside = change > 0
        with self._counting:
            self._inside += change
            self._entries += change > 0

    def _enter(self, place: str, kind: str, rivals: Sequence[str]) -> int:
        with self._turns.setdefault(place, threading.Lock()):
            turn = self._lock(f"{place}.turn", fcntl.LOCK_EX)
            try:
                for rival in rivals:
                    os.close(self._lock(f"{place}.{rival}", fcntl.LOCK_EX))
                return self._lock(f"{place}.{kind}", fcntl.LOCK_SH)
            finally:
                os.close(turn)

    def _lock(self, name: str, mode: int) -> int:
        descriptor = self._open(f"{self._folder}/{name}")
        try:
            fcntl.flock(descriptor, mode)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def _open(self, path: str) -> int:
        try:
            try:
                return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
            except FileNotFoundError:
                locks_folder()
                with suppress(FileExistsError), Path(path).open("x") as file:
                    os.fchmod(file.fileno(), 0o644)  # whatever the umask, since other users lock it too
                return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        except OSError as error:
            remedy = f"Set {LOCKS_VARIABLE} to a folder that every run on this host can write to."
            raise MachineError(f"{path}: this lock cannot be used: {error.strerror}. {remedy}") from error

    def _awaited(self) -> str:
        whose = "this run's other work" if self._inside else "another modeltests run on this host"
        return f"waiting for {whose}, since a timing must run alone"
