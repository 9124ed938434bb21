"""Vulkan's loader, through ctypes: which adapters this machine has. For workers only."""

import ctypes
import struct
from ctypes import byref, c_uint32, c_void_p
from typing import Any, NamedTuple

from modeltests.backends.provider import Gpu

KINDS = ("other", "integrated", "discrete", "virtual", "cpu")  # in the order of VkPhysicalDeviceType
_VERSION_1_1 = 1 << 22 | 1 << 12
_APPLICATION, _INSTANCE, _PROPERTIES_2, _ID_PROPERTIES, _DRIVER_PROPERTIES = 0, 1, 1000059001, 1000071004, 1000196000
_ROOM = 2048  # bytes, which is more than any of these structures takes


class Adapter(NamedTuple):
    """One of Vulkan's physical devices."""

    kind: str
    gpu: Gpu


def adapters() -> list[Adapter]:
    """List the adapters in the loader's order. With no loader or no driver, there are none."""
    try:
        vulkan = ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return []
    application = _structure(_APPLICATION, None, "PIPII", 0, 0, 0, 0, _VERSION_1_1)
    wanted, instance = _structure(_INSTANCE, None, "IP", 0, ctypes.addressof(application)), c_void_p()
    if vulkan.vkCreateInstance(wanted, None, byref(instance)):
        return []
    try:
        vulkan.vkEnumeratePhysicalDevices(instance, byref(count := c_uint32()), None)
        vulkan.vkEnumeratePhysicalDevices(instance, byref(count), handles := (c_void_p * count.value)())
        return [_described(vulkan, c_void_p(handle)) for handle in handles[: count.value]]
    finally:
        vulkan.vkDestroyInstance(instance, None)


def _structure(kind: int, following: Any, layout: str = "", *members: int) -> Any:
    """Make one of Vulkan's structures, each of which starts with its kind and the address of the next."""
    address = ctypes.addressof(following) if following else 0
    return ctypes.create_string_buffer(struct.pack(f"IP{layout}", kind, address, *members), _ROOM)


def _described(vulkan: ctypes.CDLL, handle: c_void_p) -> Adapter:
    driver = _structure(_DRIVER_PROPERTIES, None)
    identity = _structure(_ID_PROPERTIES, driver)
    vulkan.vkGetPhysicalDeviceProperties2(handle, properties := _structure(_PROPERTIES_2, identity))
    *_, kind, name = struct.unpack_from("IP5I256s", properties)
    uuid, version = struct.unpack_from("IP16s", identity)[-1], struct.unpack_from("IPI256s256s", driver)[-1]
    return Adapter(KINDS[kind], Gpu(_text(name), 0, uuid.hex(), on_cpu=KINDS[kind] == "cpu", driver=_text(version)))


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
