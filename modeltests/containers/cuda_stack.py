"""The CUDA and TensorRT versions and the GPU architectures that suit a build of ONNX Runtime."""

import re
import shlex
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from modeltests.backends.provider import Gpu
from modeltests.common.errors import MachineError, UserError

DEFAULT_ARCHITECTURES = "75;80;86;90"
ALL = "all"  # in place of a list: the architectures of every GPU from Turing on that the build can cover
OLDEST_FOR_CUDA_13 = 75
FIRST_ORT_FOR_CUDA_13 = (1, 24)
FIRST_CUDA_FOR = {100: (12, 8), 101: (12, 8), 120: (12, 8), 103: (12, 9), 121: (12, 9), 110: (13, 0)}
_FIRST_COMPILED_AS_A = 90  # ONNX Runtime turns 90 into 90a, and so on, and such code runs on no other architecture
_BLACKWELL, _BLACKWELL_CUDA, _BLACKWELL_ORT = "100;120", (12, 8), (1, 22)


@dataclass(frozen=True)
class Stack:
    """A CUDA and a TensorRT that work together."""

    since: tuple[int, int]  # the first ONNX Runtime that is built with it
    cuda: str  # a tag of nvidia/cuda
    tensorrt: str  # a version in NVIDIA's apt source


STACKS = (
    Stack((1, 27), "13.0.2", "10.14.1.48-1+cuda13.0"),
    Stack((1, 24), "12.8.1", "10.14.1.48-1+cuda12.9"),
    Stack((1, 19), "12.8.1", "10.9.0.34-1+cuda12.8"),
)


def version_of(text: str) -> tuple[int, int] | None:
    """Find the first MAJOR.MINOR in a text."""
    found = re.search(r"([0-9]+)\.([0-9]+)", text)
    return (int(found[1]), int(found[2])) if found else None


def stack_for(version: tuple[int, int] | None, cuda_major: str = "") -> Stack | None:
    """Choose the stack for an ONNX Runtime: the newest if its version is unknown, and None before CUDA 12, cuDNN 9."""
    known = [stack for stack in STACKS if stack.cuda.startswith(cuda_major)]
    fitting = [stack for stack in known if version is None or version >= stack.since]
    if fitting:
        return fitting[0]
    if known and cuda_major and version and version >= STACKS[-1].since:
        return known[-1]
    return None


def wheels_cuda_major(wheel: Path) -> str:
    """Return the major version of CUDA that a wheel was built with, or "" if it does not say."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            info = "onnxruntime/capi/build_and_package_info.py"
            text = archive.read(info).decode() if info in archive.namelist() else ""
    except (OSError, zipfile.BadZipFile) as error:
        raise UserError(f"{wheel}: not a wheel that can be read ({error}). Check the path.") from error
    found = re.search(r"cuda_version = '([0-9]+)", text)
    return found[1] if found else ""


def architectures_for(gpus: Sequence[Gpu]) -> str:
    """List these GPUs' architectures as CMake wants them, or the default ones if there is no GPU."""
    return ";".join(map(str, sorted({gpu.capability for gpu in gpus}))) or DEFAULT_ARCHITECTURES


def all_architectures(cuda: str, version: tuple[int, int] | None) -> str:
    """List the architectures for an image that other machines will run, given its CUDA and its ONNX Runtime."""
    newest = (version_of(cuda) or _BLACKWELL_CUDA) >= _BLACKWELL_CUDA and (version or _BLACKWELL_ORT) >= _BLACKWELL_ORT
    return f"{DEFAULT_ARCHITECTURES};{_BLACKWELL}" if newest else DEFAULT_ARCHITECTURES


def runs_on(built_for: str, gpus: Sequence[Gpu]) -> bool:
    """Say whether code for these architectures runs on one of these GPUs. Where either is unknown, it may.

    On a mixed host, the run's own probe judges the GPU that it gets.
    """
    built = re.findall(r"([0-9]+)([af]?(?:-virtual)?)", built_for)
    if not (built and gpus):
        return True
    return any(_code_runs_on(int(number), suffix, gpu.capability) for number, suffix in built for gpu in gpus)


def _code_runs_on(number: int, suffix: str, capability: int) -> bool:
    if suffix == "-virtual":  # PTX, which the driver compiles for any later GPU
        return number <= capability
    if suffix.startswith("a") or (not suffix and number >= _FIRST_COMPILED_AS_A):
        return number == capability
    return number <= capability and number // 10 == capability // 10


def require_architecture(image: str, built_for: str, gpus: Sequence[Gpu]) -> None:
    """Raise MachineError unless an image can run on one of these GPUs."""
    if not runs_on(built_for, gpus):
        raise MachineError(
            f"{image} was compiled for the architectures {built_for}, and this {gpus[0].name} is "
            f"sm{gpus[0].capability}. Build it again with --rebuild --cuda-arch {shlex.quote(architectures_for(gpus))}."
        )
