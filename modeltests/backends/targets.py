"""The targets: what a model can be run on."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from modeltests.common.errors import UserError, suggestion
from modeltests.common.text import matches
from modeltests.results.old_names import ACL, ACL_LABEL, LABELS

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


def _target(name: str, providers: tuple[str, ...], *, fp16: bool = False) -> Target:
    by_provider = () if fp16 or providers == (NATIVE,) else providers[:1]
    return Target(name, providers, (LABELS[name], *by_provider), fp16)


TARGETS = {
    target.name: target
    for target in (
        _target("cpu", (CPU,)),
        _target("cuda", (CUDA, CPU)),
        _target("cuda-fp16", (CUDA, CPU), fp16=True),
        _target("tensorrt", (TENSORRT, CUDA, CPU)),
        _target("tensorrt-fp16", (TENSORRT, CUDA, CPU), fp16=True),
        _target("trt-native", (NATIVE,)),
        _target("trt-native-fp16", (NATIVE,), fp16=True),
    )
}


def find_target(name: str) -> Target:
    name = ACL if name.casefold() == ACL_LABEL.casefold() else name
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
