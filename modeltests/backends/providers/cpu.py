"""ONNX Runtime's CPU provider."""

from modeltests.backends.option_table import Reader
from modeltests.backends.provider import Provider
from modeltests.backends.session import Mode
from modeltests.backends.targets import CPU

_OPTIONS: dict[str, Reader] = {}


class _Cpu(Provider):
    fallbacks = ()
    widens_fp16 = True
    option_readers = _OPTIONS

    def is_default(self, has_gpu: bool, installed: bool) -> bool:
        return True

    def can_time(self, mode: Mode) -> bool:
        return True  # it copies nothing, so it stands beside a GPU in any mode


PROVIDERS = [_Cpu(CPU, "cpu")]
