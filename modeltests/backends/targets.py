"""The targets: what a model can be run on."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from modeltests.common.errors import UserError, suggestion
from modeltests.common.text import matches

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
NATIVE = "TensorRT"  # the tensorrt package, with no ONNX Runtime


@dataclass(frozen=True)
class Target:
    name: str
    providers: tuple[str, ...]  # the first is the one under test; the others take what it leaves
    aliases: tuple[str, ...] = ()
    fp16: bool = False

    @property
    def provider(self) -> str:
        return self.providers[0]

    @property
    def uses_cuda(self) -> bool:
        return self.provider in (CUDA, TENSORRT, NATIVE)

    @property
    def builds_engines(self) -> bool:
        return self.provider in (TENSORRT, NATIVE)

    @property
    def needs_fp16_model(self) -> bool:
        """TensorRT lowers the precision itself."""
        return self.fp16 and not self.builds_engines

    def is_named_by(self, glob: str) -> bool:
        return matches(self.name, [glob]) or glob.casefold() in map(str.casefold, self.aliases)


TARGETS = {
    target.name: target
    for target in (
        Target("cpu", (CPU,), ("ORT-CPUFp32", CPU)),
        Target("cuda", (CUDA, CPU), ("ORT-CUDAFp32", CUDA)),
        Target("cuda-fp16", (CUDA, CPU), ("ORT-CUDAFp16",), fp16=True),
        Target("tensorrt", (TENSORRT, CUDA, CPU), ("ORT-TRTFp32", TENSORRT)),
        Target("tensorrt-fp16", (TENSORRT, CUDA, CPU), ("ORT-TRTFp16",), fp16=True),
        Target("trt-native", (NATIVE,), ("TRTFp32",)),
        Target("trt-native-fp16", (NATIVE,), ("TRTFp16",), fp16=True),
    )
}


def find_target(name: str) -> Target:
    for target in TARGETS.values():
        if name.casefold() in map(str.casefold, (target.name, *target.aliases)):
            return target
    if re.fullmatch(r"\w+ExecutionProvider", name):
        return Target(name, (name, CPU))
    hint = "Any other provider goes by its full name, such as OpenVINOExecutionProvider."
    raise UserError(f"unknown target '{name}'. {suggestion(name, TARGETS)} {hint}")


def parse_targets(lists: Iterable[str]) -> list[Target]:
    """Targets from texts that separate them with commas or spaces, each target once."""
    return list(dict.fromkeys(find_target(name) for text in lists for name in text.replace(",", " ").split()))
