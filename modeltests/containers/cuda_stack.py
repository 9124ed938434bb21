"""The CUDA and TensorRT versions and the GPU architectures that suit a build of ONNX Runtime."""

import re
import shlex
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from modeltests.backends.provider import Gpu
from modeltests.common.errors import MachineError, UserError

DEFAULT_ARCHITECTURES = "75;86;90"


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
    return next(iter(fitting or (known[-1:] if cuda_major and version and version >= STACKS[-1].since else [])), None)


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


def require_architecture(image: str, built_for: str, gpus: Sequence[Gpu]) -> None:
    """Raise MachineError unless an image can run on one of these GPUs.

    Machine code runs on later GPUs of its own generation only; PTX (`-virtual`) runs on all later ones.
    """
    built = [(int(number), kind) for number, kind in re.findall(r"([0-9]+)[af]?(-virtual)?", built_for)]
    capabilities = [gpu.capability for gpu in gpus]
    fits = (number <= own and (kind or number // 10 == own // 10) for number, kind in built for own in capabilities)
    if built and gpus and not any(fits):  # on a mixed host, the run's own probe judges the GPU that it gets
        raise MachineError(
            f"{image} was compiled for the architectures {built_for}, and this {gpus[0].name} is "
            f"sm{capabilities[0]}. Build it again with --rebuild --cuda-arch {shlex.quote(architectures_for(gpus))}."
        )
