"""Ask NVIDIA's own libraries what this process would use. For workers only."""

import ctypes
import ctypes.util
import importlib.util
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # in CUdevice_attribute
_TENSORRT_LIBRARIES = ("libnvinfer", "libnvinfer_plugin", "libnvonnxparser")


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: int  # 86 for sm86
    uuid: str = ""


def cuda_device(ordinal: int = 0) -> Gpu:
    """The GPU that CUDA means by `ordinal`, which NVML may number otherwise. Raises OSError with the cause."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise OSError("no NVIDIA driver is installed (libcuda.so.1 was not found)") from None

    def call(function: str, *arguments: object) -> None:
        if code := getattr(driver, function)(*arguments):
            name = ctypes.c_char_p()
            driver.cuGetErrorName(code, ctypes.byref(name))
            cause = (name.value or b"error").decode()
            raise OSError(f"the NVIDIA driver offers no usable GPU ({function} gave {cause} {code})")

    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), ordinal)
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceGetUuid", uuid, device)
    call("cuDeviceGetAttribute", ctypes.byref(major), _CAPABILITY_MAJOR, device)
    call("cuDeviceGetAttribute", ctypes.byref(minor), _CAPABILITY_MINOR, device)
    return Gpu(name.value.decode(), 10 * major.value + minor.value, uuid.raw.hex())


def _tensorrt_package() -> Path | None:
    spec = importlib.util.find_spec("tensorrt_libs")
    return Path(spec.origin).parent if spec and spec.origin else None


def tensorrt_installed() -> bool:
    if _tensorrt_package():
        return True
    with suppress(OSError):
        return bool(ctypes.CDLL("libnvinfer.so.10"))
    return ctypes.util.find_library("nvinfer") is not None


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
    """The versions of CUDA, cuDNN and TensorRT in this process."""
    versions = {}
    if runtime := _loaded("libcudart"):
        number = ctypes.c_int()
        runtime.cudaRuntimeGetVersion(ctypes.byref(number))
        versions["cuda"] = f"{number.value // 1000}.{number.value % 1000 // 10}"
    if cudnn := _loaded("libcudnn"):
        versions["cudnn"] = _dotted(cudnn.cudnnGetVersion())
    if tensorrt := _loaded("libnvinfer"):
        versions["tensorrt"] = _dotted(tensorrt.getInferLibVersion())
    return versions


def _loaded(name: str) -> ctypes.CDLL | None:
    with suppress(OSError):
        if found := re.search(rf" (/.*/{name}\.so[.0-9]*)$", Path("/proc/self/maps").read_text(), re.MULTILINE):
            return ctypes.CDLL(found[1])
    return None


def _dotted(version: int) -> str:
    major, rest = divmod(version, 10000 if version >= 90000 else 1000)  # cuDNN 9 and TensorRT 10 added a digit
    return f"{major}.{rest // 100}.{rest % 100}"
