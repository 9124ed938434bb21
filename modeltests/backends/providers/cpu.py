"""ONNX Runtime's CPU provider."""

from modeltests.backends.option_table import TABLES
from modeltests.backends.provider import Provider
from modeltests.backends.session import Mode
from modeltests.backends.targets import CPU


class _Cpu(Provider):
    fallbacks = ()
    option_kinds = TABLES[CPU]

    def is_default(self, has_gpu: bool, installed: bool) -> bool:
        return True

    def can_time(self, mode: Mode) -> bool:
        return True  # it copies nothing, so it stands beside a GPU in any mode


PROVIDERS = [_Cpu(CPU, "cpu")]
