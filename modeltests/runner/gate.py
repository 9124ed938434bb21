"""Validations may run side by side; a timing runs alone."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from modeltests.common.cache import Cache


class Gate:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._turn = threading.Lock()  # held by a timing from when it starts to wait, so it cannot starve
        self._changed = threading.Condition()
        self._sharing = 0

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._turn, self._changed:
            self._sharing += 1
        try:
            yield
        finally:
            with self._changed:
                self._sharing -= 1
                self._changed.notify_all()

    @contextmanager
    def alone(self, device: str) -> Iterator[None]:
        """Nothing else of this run goes on, and no run with the same cache times on this device."""
        with self._turn:
            with self._changed:
                self._changed.wait_for(lambda: not self._sharing)
            with self._cache.exclusively(f"timing.{device}"):
                yield
