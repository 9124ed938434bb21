"""Find out which TensorRT is installed, and which one ONNX Runtime's provider was built for. For workers only."""

import ctypes
import importlib.util
import re
from contextlib import suppress
from pathlib import Path

_MAJORS = (10, 11)  # those that are looked for among the system's libraries


def package_folder(name: str = "tensorrt_libs") -> Path | None:
    """Find a package without importing it."""
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def linked_major(library: str) -> int | None:
    """Give the major version of a library that ONNX Runtime's provider links to, if this build has the provider."""
    runtime = package_folder("onnxruntime")
    provider = runtime / "capi/libonnxruntime_providers_tensorrt.so" if runtime else None
    if not provider or not provider.is_file():
        return None
    found = re.search(rf"{library}\.so\.([0-9]+)\0".encode(), provider.read_bytes())
    return int(found[1]) if found else None


def has_major(major: int) -> bool:
    """Say whether this major version of TensorRT is there, from pip or from the system."""
    name, folder = f"libnvinfer.so.{major}", package_folder()
    if folder and (folder / name).exists():
        return True
    with suppress(OSError):
        return bool(ctypes.CDLL(name))
    return False


def suits_the_provider() -> bool:
    """Say whether the TensorRT that the provider needs is there. With no provider to ask, any will do."""
    needed = linked_major("libnvinfer")
    return any(map(has_major, [needed] if needed else _MAJORS))


def packaged_cuda() -> int | None:
    """Give the major version of CUDA that pip's TensorRT libraries were built for."""
    folder = package_folder()
    names = " ".join(path.name for path in folder.parent.glob("tensorrt_cu*_libs-*")) if folder else ""
    return int(found[1]) if (found := re.search(r"_cu([0-9]+)_", names)) else None


def problems() -> list[tuple[str, str]]:
    """List how the installed TensorRT differs from the provider's, each cause with its remedy."""
    needed, cuda, packaged = linked_major("libnvinfer") or _MAJORS[0], linked_major("libcudart"), packaged_cuda()
    remedy = f"run pip install 'tensorrt{f'-cu{cuda}' if cuda else ''}=={needed}.*'"
    if cuda and packaged and cuda != packaged:
        remedy = f"run pip uninstall tensorrt-cu{packaged}{{,-libs,-bindings}}, then {remedy}"
    if not has_major(needed):
        cause = f"TensorRT {needed} is not installed (libnvinfer.so.{needed} was not found)"
        if other := next(filter(has_major, _MAJORS), None):
            cause += f", and this build of ONNX Runtime cannot use TensorRT {other}, which is"
        return [(cause, remedy)]
    if cuda and packaged and cuda != packaged:
        return [(f"TensorRT's libraries are for CUDA {packaged}, and ONNX Runtime is for CUDA {cuda}", remedy)]
    return []
