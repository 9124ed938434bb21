"""All that a command says of its progress: a bar on a terminal, and a line whenever it has been silent for a while."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from modeltests.common.streams import last_printed

log = logging.getLogger(__name__)

PATIENCE_S = 10.0  # before the first line. It doubles with each line of one silence, up to the next figure.
LONGEST_SILENCE_S = 60.0
_MOST_NAMED = 3

_Words = str | Callable[[], str]
_lock = threading.RLock()
_open: dict[object, tuple[int, float, _Words]] = {}  # for each activity: its thread, its start and its words


@contextmanager
def doing(words: _Words) -> Iterator[None]:
    """Name what this thread does, such as "downloading X". A function is asked each time, from another thread."""
    _open[key := object()] = threading.get_ident(), time.monotonic(), words
    try:
        yield
    finally:
        with _lock:  # so that nobody asks once it is over
            del _open[key]


@contextmanager
def progress_bar(total: int | None, unit: str, *, shown: bool = True, **looks: Any) -> Iterator[Any]:
    """Yield a bar of tqdm's, or None where there is no terminal to show it."""
    if not (shown and sys.stderr.isatty()):
        yield None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit, leave=False, **looks) as bar:
        yield bar


def say(text: str) -> None:
    """Print a line to stderr, above any bar."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.write(text, sys.stderr)
    else:
        sys.stderr.write(f"{text}\n")


def current() -> str:
    """Describe the threads that have been at it longest, each from its outermost activity inwards."""
    threads: dict[int, list[str]] = {}
    with _lock:
        for thread, started, words in _open.copy().values():
            said = words if isinstance(words, str) else words()
            threads.setdefault(thread, []).append(f"{said} ({_duration(time.monotonic() - started)})")
    named = list(dict.fromkeys(": ".join(nested) for nested in threads.values()))
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED} more"]
    return "; ".join(named)


@contextmanager
def breaking_silence() -> Iterator[None]:
    """Log the current activities after each long silence in this block."""
    over = threading.Event()
    threading.Thread(target=_log_after_silences, args=[over], daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _log_after_silences(over: threading.Event) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they must wake the main thread
    started = spoke = time.monotonic()
    patience = PATIENCE_S
    while not over.wait(min(PATIENCE_S, max(spoke, last_printed()) + patience - time.monotonic())):
        patience = PATIENCE_S if last_printed() > spoke else patience
        if time.monotonic() >= max(spoke, last_printed()) + patience:
            if (words := current()) or not sys.stderr.isatty():  # a terminal may be in a shell's hands
                log.info("Still %s", words or f"working ({_duration(time.monotonic() - started)})")
            spoke, patience = time.monotonic(), min(2 * patience, LONGEST_SILENCE_S)


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
