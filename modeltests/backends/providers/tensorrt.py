"""TensorRT, as ONNX Runtime's provider and through its own Python package."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modeltests.backends.cuda import libraries
from modeltests.backends.option_table import TABLES
from modeltests.backends.provider import BuildCache, DataSets
from modeltests.backends.providers.cuda import Cuda
from modeltests.backends.session import ENGINES, Mode, SessionRequest
from modeltests.backends.targets import CPU, CUDA, NATIVE, TENSORRT, Target
from modeltests.backends.tensorrt import profiles
from modeltests.results.records import Environment

if TYPE_CHECKING:  # a worker imports this module, and lacks what that one needs
    from modeltests.common.cache import Cache


class _TensorRt(Cuda):
    fallbacks: tuple[str, ...] = (CUDA, CPU)
    compiles = lowers_precision = True
    rounding_measured = False
    option_kinds = TABLES[TENSORRT]
    shape_options = profiles.KEYS
    needs = "libnvinfer.so.10"

    def is_installed(self) -> bool:
        return libraries.tensorrt_installed()

    def is_default(self, has_gpu: bool, installed: bool) -> bool:
        return has_gpu and installed

    def obstacles(self, gpu_problem: str, installed: bool, libraries: list[str]) -> list[tuple[str, str]]:
        found = super().obstacles(
            gpu_problem, installed, [name for name in libraries if installed or name[:5] != "libnv"]
        )
        if not installed:
            cause = f"TensorRT 10 is not installed ({self.needs} was not found)"
            found.insert(bool(gpu_problem), (cause, "install TensorRT (the 'tensorrt' extra)"))
        return found

    def lowered_to(self, target: Target, options: Mapping[str, str]) -> str:
        asked = (name for name in ("bf16", "fp16") if options.get(f"trt_{name}_enable") == "True")
        return next(asked, super().lowered_to(target, options))

    def check_option(self, target: Target, key: str, value: str) -> None:
        if (key, value) == ("trt_fp16_enable", "False") and target.fp16:
            raise ValueError(f"FP32 would be judged by FP16's tolerances. Use {self.targets[0].name}")

    def session_options(self, request: SessionRequest, onnxruntime: str) -> dict[str, str]:
        options = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(request.scratch / ENGINES)}
        options["trt_fp16_enable"] = str(request.target.fp16)
        options["trt_cuda_graph_enable"] = str(request.mode is Mode.CUDA_GRAPH)
        if request.timing_cache:
            options |= {"trt_timing_cache_enable": "True", "trt_timing_cache_path": str(request.timing_cache.parent)}
        return options | profiles.as_options(request.profiles)

    def variables(self, request: SessionRequest) -> dict[str, str]:
        return super().variables(request) | ({} if request.allow_tf32 else {"NVIDIA_TF32_OVERRIDE": "0"})

    def load_libraries(self) -> None:
        libraries.preload_tensorrt()

    def fit(self, request: SessionRequest, signature: Any, data_sets: DataSets) -> tuple[SessionRequest, list[str]]:
        from modeltests.backends.tensorrt.shapes import with_profiles  # imports numpy

        return with_profiles(request, signature, data_sets)

    def build_cache(
        self, key: str, options: Mapping[str, str], where: Environment, cache: "Cache", keep: bool
    ) -> BuildCache:
        from modeltests.backends.tensorrt.engines import Engines

        return Engines(key, options, where, cache, keep)

    def built(self, request: SessionRequest) -> dict[Path, int] | None:
        if request.options.get("trt_engine_cache_enable") == "False":
            return None
        return {path: path.stat().st_mtime_ns for path in (request.scratch / ENGINES).glob("*.engine")}


class _Native(_TensorRt):
    fallbacks = ()
    backend = "modeltests.backends.tensorrt.native.session"
    uses_onnxruntime = False
    option_kinds = TABLES[NATIVE]
    needs = "the Python package 'tensorrt'"

    def is_installed(self) -> bool:
        return libraries.tensorrt_module_name() is not None


PROVIDERS = [_TensorRt(TENSORRT, "tensorrt", "tensorrt-fp16"), _Native(NATIVE, "trt-native", "trt-native-fp16")]
