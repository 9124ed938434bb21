"""Find and load NVIDIA's libraries, and ask their versions. For workers only."""

import ctypes
import ctypes.util
import importlib.util
import re
import sys
from contextlib import suppress
from pathlib import Path

_TENSORRT_LIBRARIES = ("libnvinfer", "libnvinfer_plugin", "libnvonnxparser")


def _tensorrt_package() -> Path | None:
    spec = importlib.util.find_spec("tensorrt_libs")
    return Path(spec.origin).parent if spec and spec.origin else None


def tensorrt_module_name() -> str | None:
    """Name TensorRT's Python module, if there is one. An image has only the bindings."""
    return next((name for name in ("tensorrt", "tensorrt_bindings") if importlib.util.find_spec(name)), None)


def tensorrt_installed() -> bool:
    """Say whether TensorRT's libraries are there, from pip or from the system."""
    if _tensorrt_package():
        return True
    with suppress(OSError):
        return bool(ctypes.CDLL("libnvinfer.so.10"))
    return ctypes.util.find_library("nvinfer") is not None


def preload_cuda() -> None:
    """Load the libraries of pip's CUDA packages, in the releases of ONNX Runtime that can find them."""
    getattr(importlib.import_module("onnxruntime"), "preload_dlls", lambda: None)()


def preload_tensorrt() -> None:
    """Load the libraries of pip's tensorrt package, where ONNX Runtime does not look."""
    folder = _tensorrt_package()
    for name in _TENSORRT_LIBRARIES:
        for path in folder.glob(f"{name}.so.*") if folder else ():
            try:
                ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
            except OSError as error:
                print(f"Failed to load {path}: {error}")


def loaded_versions() -> dict[str, str]:
    """Give the versions of CUDA, cuBLAS, cuDNN and TensorRT in this process."""
    versions = {}
    if runtime := _loaded("libcudart"):
        number = ctypes.c_int()
        runtime.cudaRuntimeGetVersion(ctypes.byref(number))
        versions["cuda"] = f"{number.value // 1000}.{number.value % 1000 // 10}"
    if cublas := _loaded("libcublas"):
        parts = [ctypes.c_int() for _ in range(3)]
        for index, part in enumerate(parts):  # major, minor and patch
            cublas.cublasGetProperty(index, ctypes.byref(part))
        versions["cublas"] = ".".join(str(part.value) for part in parts)
    if cudnn := _loaded("libcudnn"):
        versions["cudnn"] = _dotted(cudnn.cudnnGetVersion())
    if tensorrt := _loaded("libnvinfer"):
        versions["tensorrt"] = _dotted(tensorrt.getInferLibVersion())
    elif bindings := sys.modules.get(tensorrt_module_name() or ""):
        versions["tensorrt"] = ".".join(bindings.__version__.split(".")[:3])
    return versions


def _loaded(name: str) -> ctypes.CDLL | None:
    with suppress(OSError):
        if found := re.search(rf" (/.*/{name}\.so[.0-9]*)$", Path("/proc/self/maps").read_text(), re.MULTILINE):
            return ctypes.CDLL(found[1])
    return None


def _dotted(version: int) -> str:
    major, rest = divmod(version, 10000 if version >= 90000 else 1000)  # cuDNN 9 and TensorRT 10 added a digit
    return f"{major}.{rest // 100}.{rest % 100}"
