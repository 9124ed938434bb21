"""ONNX Runtime's WebGPU provider, which picks its adapter by itself, whichever device it is handed."""

from collections.abc import Mapping

from modeltests.backends import vulkan
from modeltests.backends.option_table import ADDRESS, BYTES, boolean, integer, keys, one_of, refused
from modeltests.backends.provider import Gpu, Provider
from modeltests.backends.targets import WEBGPU

_OPTIONS = {
    **keys("enableInt64 enableRobustness preserveDevice", boolean()),
    **keys("sessionBufferPoolGenerations multiRotaryCacheConcatOffset maxNumPendingDispatches", integer()),
    **keys("storageBufferCacheMode uniformBufferCacheMode defaultBufferCacheMode", str),
    **keys("queryResolveBufferCacheMode validationMode forceCpuNodeNames", str),
    **keys("webgpuInstance webgpuDevice dawnProcTable deviceId", ADDRESS),
    "preferredLayout": one_of("NCHW", "NHWC"),
    "powerPreference": one_of("high-performance", "low-power"),
    "dawnBackendType": one_of("Vulkan", "D3D12"),
    "kvCacheQuantizationBits": one_of("0", "4", "8"),
    "maxStorageBufferBindingSize": BYTES,
    "enableGraphCapture": refused("it needs inputs that stay on the device, and this provider is run end to end"),
    "device_id": refused("WebGPU picks its own adapter, by powerPreference among the drivers in VK_ICD_FILENAMES"),
}
_PREFERRED = {  # as Dawn ranks them; of two that rank alike, it takes the first
    "high-performance": ("discrete", "integrated", "cpu"),
    "low-power": ("integrated", "discrete", "cpu"),
}


class _WebGpu(Provider):
    rounding_measured = lowered_sums = reopens_device = True
    opaque_memory = "webgpu"
    option_readers = _OPTIONS
    probe_options = device_options = ("powerPreference", "dawnBackendType")
    no_device_remedy = (
        "With no GPU, install a software Vulkan driver, and set ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1 "
        "(which releases before 0.4 lack)"
    )

    def __init__(self) -> None:
        super().__init__(WEBGPU)
        self.name_targets_in_full("webgpu")

    def own_device(self, options: Mapping[str, str]) -> Gpu | None:
        return chosen_adapter(vulkan.adapters(), options)

    def remedy(self, said: str) -> str:
        if "Couldn't load Vulkan" in said:
            return "install Vulkan's loader (libvulkan1 on Debian and Ubuntu)"
        if "Failed to get a WebGPU adapter" in said:
            return "install the GPU's Vulkan driver, or name a driver's JSON file in VK_ICD_FILENAMES"
        if "requires f16" in said:
            return "use an adapter that has FP16"
        return super().remedy(said)


def chosen_adapter(adapters: list[vulkan.Adapter], options: Mapping[str, str]) -> Gpu | None:
    """Give the adapter that the provider runs on under these options."""
    order = _PREFERRED[options.get("powerPreference", "high-performance")]
    ranked = sorted(adapters, key=lambda each: order.index(each.kind) if each.kind in order else len(order))
    return ranked[0].gpu if ranked else None


PROVIDERS = [_WebGpu()]
