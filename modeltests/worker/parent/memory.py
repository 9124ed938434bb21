"""How much may run at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from modeltests.backends import host

_WORKER_BYTES = {False: 400 << 20, True: 2 << 30}  # of the host's memory, by whether it drives a GPU
_ON_ONE_GPU = 4  # more only take turns on it
_GPU_BYTES_EACH = 4 << 30
_TIMES_ITS_FILES = 4  # what validating a case takes: the file, the runtime's copy, packed weights, activations
_TIMES_A_DATA_SET = 8  # what calibrating on one takes


def default_jobs(gpu_bytes: int | None, shares: int) -> int:
    """Choose how many cases run at once on one of `shares` equal parts of this machine, with this much GPU memory."""
    cpus = host.usable_cpus() // shares + 1  # one more, since a worker idles while the parent deals with its answer
    limits = [cpus, host.free_memory() // shares // (2 * _WORKER_BYTES[gpu_bytes is not None])]
    on_the_gpu = [] if gpu_bytes is None else [_ON_ONE_GPU, gpu_bytes // _GPU_BYTES_EACH]
    return max(1, min(limits + on_the_gpu))


class MemoryBudget:
    """Memory that cases take in turn. One that needs more than there is runs alone."""

    def __init__(self, jobs: int, gpu_bytes: int | None, shares: int) -> None:
        on_the_host = host.free_memory() // shares - jobs * _WORKER_BYTES[gpu_bytes is not None]
        self._free = self._whole = max(1, min(on_the_host, gpu_bytes or on_the_host))
        self._turn = threading.Lock()  # held while waiting, so that small cases cannot starve a large one
        self._changed = threading.Condition()

    @contextmanager
    def for_files_of(self, size: int) -> Iterator[Callable[[int], None]]:
        """Wait until a case whose files have this size fits, and hold its memory for the block.

        It yields a function that waits for more, given the size of a data set that the case is about to judge.
        """
        held = 0

        def hold(need: int) -> None:
            nonlocal held
            if held and held >= min(self._whole, need):
                return
            self._give_back(held)  # or two cases that both want more would wait for each other
            held = min(self._whole, need)
            with self._turn, self._changed:
                self._changed.wait_for(lambda: held <= self._free)
                self._free -= held

        hold(_TIMES_ITS_FILES * size)
        try:
            yield lambda data_set: hold(_TIMES_A_DATA_SET * data_set)
        finally:
            self._give_back(held)

    def _give_back(self, size: int) -> None:
        with self._changed:
            self._free += size
            self._changed.notify_all()
