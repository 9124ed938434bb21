"""A target: a provider and a precision that a model can be run on. `registry` lists them."""

from dataclasses import dataclass

from modeltests.common.text import matches

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
TENSORRT_PLUGIN = "TensorRTPluginExecutionProvider"
TENSORRT_RTX = "NvTensorRTRTXExecutionProvider"
WEBGPU = "WebGpuExecutionProvider"
NATIVE = "TensorRT"  # the tensorrt package, with no ONNX Runtime
FP16 = "-fp16"  # ends the name of a target that runs in FP16


@dataclass(frozen=True)
class Target:
    """What `-e` names. Its particulars are its provider's: see `registry.provider_of`."""

    name: str
    providers: tuple[str, ...]  # the first is the one under test; the others take what it leaves
    aliases: tuple[str, ...] = ()
    fp16: bool = False

    @property
    def provider(self) -> str:
        return self.providers[0]

    def is_named_by(self, glob: str) -> bool:
        """Say whether the glob matches this target's name, or is one of its aliases."""
        return matches(self.name, [glob]) or glob.casefold() in map(str.casefold, self.aliases)
