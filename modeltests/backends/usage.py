"""What this process and its neighbours use of the host. Linux only: elsewhere the figures are None."""

import os
import re
import resource
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def memory_gauge() -> Callable[[], int]:
    """Make a function that reads this process's resident bytes, quickly enough to follow every task."""
    try:
        counts = os.open("/proc/self/statm", os.O_RDONLY)
    except OSError:  # macOS, which has only the peak
        return lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return lambda: int(os.pread(counts, 128, 0).split()[1]) * resource.getpagesize()


def reset_peak_memory() -> None:
    """Start this process's peak memory again from its present size."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory_mib() -> float | None:
    """Return this process's peak resident memory."""
    with suppress(OSError):
        if found := re.search(r"^VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text(), re.MULTILINE):
            return int(found[1]) / 1024
    return None


class OthersLoad:
    """The share of this process's CPUs that anything else has used since this was made, a hypervisor included."""

    def __init__(self) -> None:
        self._start = self._read()

    def share(self) -> float | None:
        """Return the share so far, or None if too little time has passed."""
        total, others = (now - then for now, then in zip(self._read(), self._start, strict=True))
        return min(1.0, max(0.0, others / total)) if total > 0.5 else None  # the kernel counts in hundredths

    @staticmethod
    def _read() -> tuple[float, float]:
        total = idle = 0.0
        with suppress(OSError, AttributeError):
            ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
            for name, *ticks in map(str.split, Path("/proc/stat").read_text().splitlines()):
                if name in ours:
                    seconds = [int(tick) / os.sysconf("SC_CLK_TCK") for tick in ticks[:8]]
                    total, idle = total + sum(seconds), idle + seconds[3] + seconds[4]
        return total, total - idle - time.process_time()
