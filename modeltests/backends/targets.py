"""The targets: what a model can be run on."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from modeltests.common.errors import UserError, suggestion

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"


@dataclass(frozen=True)
class Target:
    name: str
    providers: tuple[str, ...]  # the first is the one under test; the others take what it leaves
    aliases: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # "cuda" and "tensorrt": what must be present for it to be a default

    @property
    def provider(self) -> str:
        return self.providers[0]

    @property
    def uses_cuda(self) -> bool:
        return "cuda" in self.needs


TARGETS = {
    target.name: target
    for target in (
        Target("cpu", (CPU,), ("ORT-CPUFp32", CPU)),
        Target("cuda", (CUDA, CPU), ("ORT-CUDAFp32", CUDA), needs=("cuda",)),
        Target("tensorrt", (TENSORRT, CUDA, CPU), ("ORT-TRTFp32", TENSORRT), needs=("cuda", "tensorrt")),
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
