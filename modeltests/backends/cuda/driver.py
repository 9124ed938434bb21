"""The CUDA driver, through ctypes: which GPU is meant, and memory, a stream and graphs on it. For workers only."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from modeltests.backends.provider import Gpu

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # in CUdevice_attribute
_CAPTURE_THREAD_LOCAL = 1


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise OSError("no NVIDIA driver is installed (libcuda.so.1 was not found)") from None


def _call(function: str, *arguments: object) -> None:
    if code := getattr(_library(), function)(*arguments):
        name = ctypes.c_char_p()
        _library().cuGetErrorName(code, byref(name))
        raise OSError(f"{function} gave {(name.value or b'error').decode()} ({code})")


def _device(ordinal: int) -> c_int:
    device = c_int()
    _library()
    try:
        _call("cuInit", 0)
        _call("cuDeviceGet", byref(device), ordinal)
    except OSError as error:
        raise OSError(f"the NVIDIA driver offers no usable GPU {ordinal}: {error}") from None
    return device


def describe_gpu(ordinal: int = 0) -> Gpu:
    """Describe the GPU that CUDA means by `ordinal`, which NVML may number otherwise. Raises OSError."""
    device, major, minor = _device(ordinal), c_int(), c_int()
    name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    _call("cuDeviceGetName", name, len(name), device)
    _call("cuDeviceGetUuid", uuid, device)
    _call("cuDeviceGetAttribute", byref(major), _CAPABILITY_MAJOR, device)
    _call("cuDeviceGetAttribute", byref(minor), _CAPABILITY_MINOR, device)
    _call("cuDeviceTotalMem_v2", byref(memory := c_size_t()), device)
    return Gpu(name.value.decode(), 10 * major.value + minor.value, uuid.raw.hex(), memory.value)


def ordinal_at(pci_address: str) -> int:
    """Give CUDA's number for the GPU at a PCI address. Raises OSError."""
    _call("cuInit", 0)
    _call("cuDeviceGetByPCIBusId", byref(device := c_int()), pci_address.encode())
    return device.value


def gpu_count() -> int:
    """Count the GPUs that CUDA shows this process."""
    _call("cuInit", 0)
    _call("cuDeviceGetCount", byref(count := c_int()))
    return count.value


class Buffer:
    """Memory on the GPU, which only ever grows."""

    def __init__(self) -> None:
        self.address = self._size = 0

    def reserve(self, size: int) -> int:
        """Make room for this many bytes, and return their address."""
        if max(size, 1) > self._size:  # TensorRT wants an address even for an empty tensor
            self._free()
            address = c_uint64()
            _call("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)))
            self.address, self._size = address.value, max(size, 1)
        return self.address

    def _free(self) -> None:
        if self.address:
            _library().cuMemFree_v2(c_uint64(self.address))
        self.address = self._size = 0

    __del__ = _free


class Stream:
    """A stream in the GPU's primary context, which is the one that TensorRT uses too."""

    def __init__(self, ordinal: int) -> None:
        context, self._stream = c_void_p(), c_void_p()
        _call("cuDevicePrimaryCtxRetain", byref(context), _device(ordinal))
        _call("cuCtxSetCurrent", context)
        _call("cuStreamCreate", byref(self._stream), 0)
        self.handle = self._stream.value or 0

    def upload(self, array: Any, buffer: Buffer) -> None:
        """Queue a copy of an array to the GPU."""
        target = c_uint64(buffer.reserve(array.nbytes))
        _call("cuMemcpyHtoDAsync_v2", target, c_void_p(array.ctypes.data), c_size_t(array.nbytes), self._stream)

    def download(self, buffer: Buffer, array: Any) -> None:
        """Queue a copy from the GPU into an array."""
        source = c_uint64(buffer.address)
        _call("cuMemcpyDtoHAsync_v2", c_void_p(array.ctypes.data), source, c_size_t(array.nbytes), self._stream)

    def wipe(self, buffer: Buffer, size: int) -> None:
        """Queue the zeroing of a buffer's first bytes."""
        _call("cuMemsetD8Async", c_uint64(buffer.address), 0, c_size_t(size), self._stream)

    def wait(self) -> None:
        """Wait for all that is queued."""
        _call("cuStreamSynchronize", self._stream)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what `enqueue` puts on this stream as a CUDA graph, and return the call that replays it."""
        graph, executable = c_void_p(), c_void_p()
        _call("cuStreamBeginCapture_v2", self._stream, _CAPTURE_THREAD_LOCAL)
        try:
            enqueue()
        finally:
            _call("cuStreamEndCapture", self._stream, byref(graph))
        _call("cuGraphInstantiateWithFlags", byref(executable), graph, c_uint64(0))
        return functools.partial(_call, "cuGraphLaunch", executable, self._stream)
