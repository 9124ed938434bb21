"""ONNX Runtime's CPU provider."""

from collections.abc import Mapping

from modeltests.backends.option_table import TABLES
from modeltests.backends.provider import Gpu, Provider
from modeltests.backends.targets import CPU


class _Cpu(Provider):
    fallbacks = ()
    option_kinds = TABLES[CPU]

    def is_default(self, has_gpu: bool, installed: bool) -> bool:
        return True

    def gpu(self, gpus: list[Gpu], options: Mapping[str, str]) -> None:
        return None


PROVIDERS = [_Cpu(CPU, "cpu")]
