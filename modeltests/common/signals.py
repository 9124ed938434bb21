"""Turn the signals that end a program into one exception, so that clean-up code runs."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from modeltests.common.errors import Interrupted
from modeltests.common.locks import locked

PARENT_LOCK_VARIABLE = "MODELTESTS_PARENT_LOCK"
ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def raise_on_signals() -> None:
    """Make the first ending signal raise Interrupted. Later ones are dropped, so clean-up is not cut short."""

    def interrupt(number: int, _frame: FrameType | None) -> None:
        for ending in ENDING:
            signal.signal(ending, lambda *_: None)
        raise Interrupted(number)

    for number in ENDING:
        under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
        if not under_nohup:
            signal.signal(number, interrupt)


def end_with_parent() -> None:
    """Stop a run in a container, as on SIGTERM, when the command outside dies and so lets go of its lock."""
    if not (name := os.environ.get(PARENT_LOCK_VARIABLE)):
        return

    def watch() -> None:
        with locked(Path(name), quiet=True):
            os.kill(os.getpid(), signal.SIGTERM)

    try:
        with locked(Path(name), wait=False):
            pass  # locks do not cross this kind of mount
    except BlockingIOError:
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back an ending signal until the block is over."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    before = {number: signal.signal(number, lambda got, _: held.append(got)) for number in ENDING}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
