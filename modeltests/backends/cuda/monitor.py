"""Watch a GPU from outside while a worker times a model on it."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import pynvml

from modeltests.results.records import GpuState

_PERIOD_S = 0.1
THROTTLES = {0x4: "power cap", 0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}


@dataclass(frozen=True)
class Reading:
    """A GPU's state at one moment. A figure that this GPU does not give is None."""

    time: float  # time.monotonic(), which all processes share
    memory_bytes: int | None
    sm_mhz: int | None
    memory_mhz: int | None
    throttles: int | None
    processes: int | None


@dataclass
class Watch:
    """The readings of one timing. The first is from before the worker starts.

    Memory and processes are counted against it, since NVML's process ids mean nothing inside a container.
    """

    readings: list[Reading] = field(default_factory=list)

    def state(self, start: float, end: float) -> GpuState | None:
        """Summarise the readings: memory over the whole task, and the rest from `start` to `end`."""
        if not self.readings:
            return None
        before = self.readings[0]
        during = [reading for reading in self.readings if start <= reading.time <= end]
        memory = [reading.memory_bytes for reading in self.readings if reading.memory_bytes is not None]
        clocks = [reading.sm_mhz for reading in during if reading.sm_mhz]
        counts = [reading.processes - 1 for reading in during if reading.processes is not None]
        throttles = {name for each in during for bit, name in THROTTLES.items() if (each.throttles or 0) & bit}
        return GpuState(
            peak_memory_mib=(max(memory) - memory[0]) / 2**20 if memory else None,
            sm_clock_mhz=[min(clocks), max(clocks)] if clocks else None,
            memory_clock_mhz=during[-1].memory_mhz if during else None,
            throttled=sorted(throttles),
            other_processes=None if before.processes is None else max([before.processes, *counts]),
        )


@contextmanager
def nvml() -> Iterator[None]:
    """Keep NVIDIA's management library open for the block."""
    pynvml.nvmlInit()
    try:
        yield
    finally:
        pynvml.nvmlShutdown()


@contextmanager
def watching(gpu_uuid: str | None) -> Iterator[Watch]:
    """Take readings during the block. With no GPU, or one that NVML cannot see, there are none."""
    watch, stop = Watch(), threading.Event()

    def poll(handle: Any) -> None:
        while not stop.wait(_PERIOD_S):
            watch.readings.append(_read(handle))

    with ExitStack() as stack:
        with suppress(pynvml.NVMLError):
            if gpu_uuid:
                stack.enter_context(nvml())
                handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid.UUID(gpu_uuid)}")
                watch.readings.append(_read(handle))
                thread = threading.Thread(target=poll, args=[handle], daemon=True)
                thread.start()
                stack.callback(thread.join)
                stack.callback(stop.set)
        yield watch


def _read(handle: Any) -> Reading:
    def ask(question: Callable[[], int]) -> int | None:
        with suppress(pynvml.NVMLError):
            return int(question())
        return None

    return Reading(
        time=time.monotonic(),
        memory_bytes=ask(lambda: pynvml.nvmlDeviceGetMemoryInfo(handle).used),
        sm_mhz=ask(lambda: pynvml.nvmlDeviceGetClockInfo(handle, pynvml.NVML_CLOCK_SM)),
        memory_mhz=ask(lambda: pynvml.nvmlDeviceGetClockInfo(handle, pynvml.NVML_CLOCK_MEM)),
        throttles=ask(lambda: pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle)),
        processes=ask(lambda: len(pynvml.nvmlDeviceGetComputeRunningProcesses(handle))),
    )
