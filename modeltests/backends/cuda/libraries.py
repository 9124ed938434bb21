"""Find and load NVIDIA's libraries, and ask their versions. For workers only."""

import ctypes
import importlib.util
import re
import sys
from contextlib import suppress
from pathlib import Path

from modeltests.backends.tensorrt import install

_TENSORRT_LIBRARIES = ("libnvinfer", "libnvinfer_plugin", "libnvonnxparser")


def tensorrt_module_name() -> str | None:
    """Name TensorRT's Python module, if there is one. An image has only the bindings."""
    return next((name for name in ("tensorrt", "tensorrt_bindings") if importlib.util.find_spec(name)), None)


def tensorrt_installed() -> bool:
    """Say whether the TensorRT that ONNX Runtime's provider needs is there, from pip or from the system."""
    return install.suits_the_provider()


def preload_cuda() -> None:
    """Load the libraries of pip's CUDA packages, in the releases of ONNX Runtime that can find them."""
    getattr(importlib.import_module("onnxruntime"), "preload_dlls", lambda: None)()


def preload_tensorrt() -> None:
    """Load the libraries of pip's tensorrt package, where ONNX Runtime does not look, if the provider can use them."""
    folder, major = install.package_folder(), install.linked_major("libnvinfer") or "*"
    if not folder:
        return
    for name in _TENSORRT_LIBRARIES:
        for path in folder.glob(f"{name}.so.{major}"):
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
    if tensorrt := tensorrt_version():
        versions["tensorrt"] = tensorrt
        if "cuda" not in versions and (packaged := install.packaged_cuda()):  # TensorRT has its own CUDA runtime
            versions["cuda"] = str(packaged)
    return versions


def tensorrt_version() -> str | None:
    """Give the version of the TensorRT in this process, with its build number."""
    if library := _loaded("libnvinfer"):
        build = getattr(library, "getInferLibBuildVersion", None)  # older releases lack it
        return _dotted(library.getInferLibVersion()) + (f".{build()}" if build else "")
    bindings = sys.modules.get(tensorrt_module_name() or "")
    return ".".join(bindings.__version__.split(".")[:4]) if bindings else None


def _loaded(name: str) -> ctypes.CDLL | None:
    with suppress(OSError):
        if found := re.search(rf" (/.*/{name}\.so[.0-9]*)$", Path("/proc/self/maps").read_text(), re.MULTILINE):
            return ctypes.CDLL(found[1])
    return None


def _dotted(version: int) -> str:
    major, rest = divmod(version, 10000 if version >= 90000 else 1000)  # cuDNN 9 and TensorRT 10 added a digit
    return f"{major}.{rest // 100}.{rest % 100}"
