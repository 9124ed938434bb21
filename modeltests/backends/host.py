"""Facts about this machine that need no runtime."""

import functools
import math
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import pynvml

from modeltests.backends.cuda.monitor import nvml
from modeltests.backends.provider import Gpu

MACHINE_VARIABLE = "MODELTESTS_MACHINE"  # a container's own name means nothing
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


def gpus() -> list[Gpu]:
    """List the GPUs that NVML sees."""
    found = []
    with suppress(pynvml.NVMLError), nvml():
        for index in range(pynvml.nvmlDeviceGetCount()):
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
            found.append(Gpu(pynvml.nvmlDeviceGetName(handle), 10 * major + minor))
    return found


def gpu_name(number: int) -> str:
    """Name the GPU that this process sees at this position, as `gpu_variables` takes it."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return visible[number].strip() if number < len(visible) else str(number)


def gpu_variables(gpu: str | None, tf32: bool | None) -> dict[str, str | None]:
    """Give the variables that show a worker one GPU alone, and that set TF32, for which TensorRT has no option."""
    chosen: dict[str, str | None] = {"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}
    return chosen if tf32 is None else chosen | {"NVIDIA_TF32_OVERRIDE": None if tf32 else "0"}


def driver_version() -> str | None:
    """Return the NVIDIA driver's version, if there is one."""
    with suppress(pynvml.NVMLError), nvml():
        return str(pynvml.nvmlSystemGetDriverVersion())
    return None


def has_nvidia_gpu() -> bool:
    """Say whether there is a GPU, even with a broken driver, so that such a machine cannot pass on its CPU alone."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    for device in PCI_DEVICES.glob("*"):
        with suppress(OSError):
            vendor, kind = (device / "vendor").read_text(), (device / "class").read_text()
            if vendor.startswith(_NVIDIA_VENDOR) and kind.startswith(_DISPLAY_CLASS):
                return True
    return bool(gpus())


def cpu_name() -> str:
    """Return the CPU's model name."""
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.processor() or platform.machine()


@functools.cache
def is_virtual() -> bool:
    """Say whether this is a virtual machine, whose CPUs may be shared with neighbours that it cannot see."""
    with suppress(OSError):
        return bool(re.search(r"^flags\s*:.* hypervisor\b", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    return False


def cpu_count() -> int:
    """Count the CPUs that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def name() -> str:
    """Return this machine's name, or in a container its host's."""
    return os.environ.get(MACHINE_VARIABLE) or platform.node()


def usable_cpus() -> int:
    """Count the CPUs within any quota, such as a container's."""
    quotas = _limits("cpu.max") + [
        a + b for a, b in zip(_limits("cpu.cfs_quota_us"), _limits("cpu.cfs_period_us"), strict=False)
    ]
    return max(1, min([cpu_count(), *(math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2)]))


def free_memory() -> int:
    """Return the bytes of memory that are available, within any limit such as a container's."""
    limits = [limit for (limit,) in _limits("memory.max") + _limits("memory.limit_in_bytes")]
    with suppress(OSError):
        if found := re.search(r"^MemAvailable: *(\d+) kB", Path("/proc/meminfo").read_text(), re.MULTILINE):
            return min([1024 * int(found[1]), *limits])
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2


def _limits(name: str) -> list[list[int]]:
    """Read the numbers in this file of each control group that holds this process and sets a limit."""
    found = []
    with suppress(OSError):
        for _, controllers, group in (line.split(":", 2) for line in OWN_CGROUPS.read_text().splitlines()):
            if not controllers or name.partition(".")[0] in controllers.split(","):
                own = Path(group.lstrip("/"))
                for folder in (own, *own.parents):
                    with suppress(OSError, ValueError):
                        found.append(list(map(int, (CGROUPS / controllers / folder / name).read_text().split())))
    return [numbers for numbers in found if numbers and numbers[0] > 0]


def out_of_memory_kills() -> int:
    """Count the processes that the kernel has killed for want of memory."""
    with suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)$", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0
