"""Make calls from several threads at once."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Calls(NamedTuple):
    """How long the calls of all the threads took."""

    seconds: list[float]  # of each, in the order in which they ended
    per_second: float


class Threads(ThreadPoolExecutor):
    """Threads that stay, as a server's do, since a runtime may set something up for each."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._start = threading.Barrier(count)

    def together(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        """Start one job on each thread at the same moment, and return what each gave."""

        def start(job: Callable[[], T]) -> T:
            self._start.wait()
            return job()

        try:
            return list(self.map(start, jobs))
        except RuntimeError:  # perhaps no further thread could start, so free those that wait for it
            self._start.abort()
            raise

    def time(self, calls: Sequence[Callable[[], object]], seconds: float = 0.0, runs: int = 1) -> Calls:
        """Have each thread repeat its call, for at least so many seconds and so many runs."""

        def repeating(call: Callable[[], object]) -> Callable[[], list[float]]:
            def repeat() -> list[float]:
                clock = time.perf_counter
                stamps = [now := clock()]
                end = now + seconds
                while now < end or len(stamps) <= runs:
                    call()
                    stamps.append(now := clock())
                return stamps

            return repeat

        each = self.together(list(map(repeating, calls)))
        ended = sorted((after, after - before) for stamps in each for before, after in pairwise(stamps))
        elapsed = ended[-1][0] - min(stamps[0] for stamps in each)
        return Calls([taken for _, taken in ended], len(ended) / elapsed if elapsed else math.inf)
