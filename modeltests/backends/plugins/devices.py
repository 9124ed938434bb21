"""The devices that ONNX Runtime lists for a plugin, and the choice of one. For workers only."""

import functools
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnxruntime

from modeltests.backends.cuda import driver, libraries
from modeltests.backends.plugins.records import Device
from modeltests.backends.provider import Gpu
from modeltests.backends.registry import provider_named
from modeltests.backends.session import ProviderLost, Registration
from modeltests.common.codec import digest

_VENDORS = {0x1002: "AMD", 0x1022: "AMD", 0x10DE: "NVIDIA", 0x8086: "Intel"}  # by PCI id


@functools.cache
def of(registration: Registration) -> list[Any]:
    """Register a plugin, once in a process, and return its devices as ONNX Runtime gives them."""
    if registration.needs_cuda:
        libraries.preload_cuda()
        provider_named(registration.name).load_libraries()
    onnxruntime.register_execution_provider_library(registration.name, str(registration.library))
    listed = ((device, device.ep_metadata.get("library_path")) for device in onnxruntime.get_ep_devices())
    return [device for device, path in listed if path and Path(path) == registration.library]


def numbered(registration: Registration, provider: str) -> dict[int, Any]:
    """Give one provider's devices by their `device_id`. Where the plugin has none, accelerators come first."""
    own = [device for device in of(registration) if device.ep_name == provider]
    own.sort(key=lambda device: (_is_cpu(device), device.device.metadata.get("pci_bus_id", "")))
    ids = [device.ep_options.get("device_id", "") for device in own]
    has_ids = all(map(str.isdecimal, ids)) and len(set(ids)) == len(ids)
    return dict(zip(map(int, ids), own, strict=True)) if has_ids else dict(enumerate(own))


def add_to(settings: Any, registration: Registration, provider: str, options: Mapping[str, str]) -> None:
    """Make a session that is opened with these settings run on the device that the options choose."""
    number = int(options.get("device_id", 0))
    if not (device := numbered(registration, provider).get(number)):
        raise ProviderLost(f"{provider} has no device {number}")
    settings.add_provider_for_devices([device], {key: value for key, value in options.items() if key != "device_id"})


def described(registration: Registration, provider: str) -> list[Device]:
    """Describe one provider's devices."""
    if own := provider_named(provider).own_device({}):
        return [Device(provider, 0, own.name, own)]
    found = []
    for number, device in numbered(registration, provider).items():
        gpu = None if _is_cpu(device) else _accelerator(device.device, number)
        found.append(Device(provider, number, gpu.name if gpu else f"{_vendor(device.device)} CPU".strip(), gpu))
    return found


def _is_cpu(device: Any) -> bool:
    return bool(device.device.type.name == "CPU")


def _accelerator(hardware: Any, number: int) -> Gpu:
    """Describe a GPU or an NPU. One of NVIDIA's is asked of its driver, so that it shares its lock with CUDA."""
    address, vendor = hardware.metadata.get("pci_bus_id", ""), _vendor(hardware)
    with suppress(OSError):
        if vendor == "NVIDIA" and address:
            return driver.describe_gpu(driver.ordinal_at(address))
    ids = f"{hardware.vendor_id:04x}:{hardware.device_id:04x}"
    name = hardware.metadata.get("Description") or f"{vendor} {hardware.type.name} {ids}".strip()
    return Gpu(name, 0, digest([ids, address or number])[:32])


def _vendor(hardware: Any) -> str:
    return _VENDORS.get(hardware.vendor_id, str(hardware.vendor))
