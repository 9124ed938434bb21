"""Work on threads that cannot keep the program from exiting, as an executor's can."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_background(work: Callable[[], R]) -> "Future[R]":
    """Start work on a daemon thread, and return its future."""
    future: Future[R] = Future()
    threading.Thread(target=_settle, args=[future, work], daemon=True).start()
    return future


def outcome(future: "Future[R]") -> R:
    """Wait for a future's result. It wakes often, since only the main thread handles a signal that another got."""
    while not wait([future], 0.5).done:
        pass
    return future.result()


def in_parallel(work: Callable[[T], R], items: Sequence[T], threads: int) -> Generator[R, None, None]:
    """Work on the items in threads, and yield the outcomes in order. Once the caller stops, no more are started."""
    futures: list[Future[R]] = [Future() for _ in items]
    waiting = deque(zip(futures, items, strict=True))

    def serve() -> None:
        with suppress(IndexError):
            while True:
                future, item = waiting.popleft()
                _settle(future, partial(work, item))

    for _ in range(min(threads, len(items))):
        in_background(serve)
    try:
        yield from map(outcome, futures)
    finally:
        waiting.clear()


def _settle(future: "Future[R]", work: Callable[[], R]) -> None:
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)
