"""TensorRT: as ONNX Runtime's provider, as its two plugins, and through its own Python package."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modeltests.backends.cuda import libraries
from modeltests.backends.option_table import BYTES, boolean, integer, keys, paths, refused
from modeltests.backends.provider import BuildCache, DataSets, T
from modeltests.backends.providers.cuda import DEVICE_OPTIONS, Cuda
from modeltests.backends.session import ENGINES, Mode, SessionRequest
from modeltests.backends.targets import CPU, CUDA, NATIVE, TENSORRT, TENSORRT_PLUGIN, TENSORRT_RTX, Target
from modeltests.backends.tensorrt import install, profiles
from modeltests.backends.tensorrt.opening import engine_files, open_mended
from modeltests.common.errors import CaseError
from modeltests.results.records import Environment

if TYPE_CHECKING:  # a worker imports this module, and lacks what that one needs
    from modeltests.common.cache import Cache

_FIRST_WITHOUT_SWITCHES = 11  # from this version on, only the model says in which type to compute
_SWITCHES = ("trt_fp16_enable", "trt_bf16_enable", "trt_int8_enable")


def _shapes(text: str) -> str:
    return profiles.format_shapes(profiles.parse_shapes(text))


_OPTIONS = {
    **DEVICE_OPTIONS,
    **keys(
        """fp16_enable bf16_enable int8_enable int8_use_native_calibration_table dla_enable dump_subgraphs
        engine_cache_enable engine_decryption_enable engine_hw_compatible weight_stripped_engine_enable
        force_sequential_engine_build context_memory_sharing_enable layer_norm_fp32_fallback timing_cache_enable
        force_timing_cache detailed_build_log build_heuristics_enable sparsity_enable cuda_graph_enable
        dump_ep_context_model""",
        boolean("True", "False"),
        prefix="trt_",
    ),
    **keys(
        """engine_cache_path engine_cache_prefix timing_cache_path ep_context_file_path tactic_sources
        op_types_to_exclude preview_features""",
        str,
        prefix="trt_",
    ),
    **keys(
        "int8_calibration_table_name engine_decryption_lib_path onnx_model_folder_path extra_plugin_lib_paths",
        paths,
        prefix="trt_",
    ),
    **keys(
        "load_user_initializer onnx_bytestream onnx_bytestream_size external_data_bytestream "
        "external_data_bytestream_size",
        refused("ONNX Runtime does not take it from Python"),
        prefix="trt_",
    ),
    **keys("max_partition_iterations min_subgraph_size", integer(least=1), prefix="trt_"),
    **dict.fromkeys(profiles.KEYS, _shapes),
    "trt_max_workspace_size": BYTES,
    "trt_dla_core": integer(),
    "trt_builder_optimization_level": integer(most=5),
    "trt_auxiliary_streams": integer(least=-1),
    "trt_ep_context_embed_mode": integer(most=1),
}

_NATIVE_KEYS = """fp16_enable bf16_enable sparsity_enable max_workspace_size builder_optimization_level
    auxiliary_streams cuda_graph_enable engine_cache_enable engine_cache_path timing_cache_enable timing_cache_path
    force_timing_cache"""
_NATIVE_OPTIONS = {key: _OPTIONS[key] for key in ("device_id", *profiles.KEYS, *keys(_NATIVE_KEYS, str, prefix="trt_"))}

_RTX_OPTIONS = {
    **DEVICE_OPTIONS,
    **keys(
        "dump_subgraphs detailed_build_log multi_profile_enable use_external_data_initializer", boolean(), prefix="nv_"
    ),
    **keys("max_workspace_size max_shared_mem_size", BYTES, prefix="nv_"),
    **keys("weight_streaming_budget op_types_to_exclude", str, prefix="nv_"),
    **dict.fromkeys(profiles.RTX_KEYS, _shapes),
    "nv_runtime_cache_path": paths,
    "enable_cuda_graph": boolean(),
}


class _TensorRt(Cuda):
    fallbacks: tuple[str, ...] = (CUDA, CPU)
    compiles = caches_engines = True
    rounding_measured = False
    option_readers = _OPTIONS
    shape_options: tuple[str, ...] = profiles.KEYS

    def is_installed(self) -> bool:
        return libraries.tensorrt_installed()

    def library_problems(self) -> list[tuple[str, str]]:
        return install.problems()

    def is_default(self, has_gpu: bool, installed: bool) -> bool:
        return has_gpu and installed

    def obstacles(self, gpu_problem: str, installed: bool, libraries: list[str]) -> list[tuple[str, str]]:
        others = [name for name in libraries if installed or name[:5] != "libnv"]  # `library_problems` names those
        return super().obstacles(gpu_problem, installed, others)

    def lowers_precision(self, where: Environment) -> bool:
        return self._has_fp16_flag(where.tensorrt)

    def prove_fp16(self, request: SessionRequest, open_session: Callable[..., Any]) -> None:
        from modeltests.backends.tensorrt import fp16_proof  # imports onnx

        converted = not self._has_fp16_flag(libraries.tensorrt_version())
        fp16_proof.prove(request, open_session, self._set_fp16_flag, converted=converted)

    def _has_fp16_flag(self, version: str | None) -> bool:
        return _has_switches(version)

    def _set_fp16_flag(self, request: SessionRequest) -> bool:
        """Say whether the builder of this request's engines was allowed FP16. The provider puts that in their names."""
        return any("_fp16" in path.name for path in engine_files(request))

    def lowered_to(self, target: Target, options: Mapping[str, str]) -> str:
        asked = (name for name in ("bf16", "fp16") if options.get(f"trt_{name}_enable") == "True")
        return next(asked, super().lowered_to(target, options))

    def check_option(self, target: Target, key: str, value: str) -> None:
        if (key, value) == ("trt_fp16_enable", "False") and target.fp16:
            raise ValueError(f"FP32 would be judged by FP16's tolerances. Use {self.targets[0].name}")

    def session_options(self, request: SessionRequest, onnxruntime: str) -> dict[str, str]:
        # An EPContext model names its engines by a path from its own folder, so that one must be relative.
        engines = ENGINES if request.context_file else str(request.scratch / ENGINES)
        options = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": engines}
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

    def open_fitted(
        self,
        request: SessionRequest,
        signature: Any,
        data_sets: Callable[[], DataSets],
        open_session: Callable[[SessionRequest], T],
    ) -> tuple[T, SessionRequest, list[str]]:
        request, warnings = self.fit(request, signature, data_sets())
        session, request, more = open_mended(request, data_sets, open_session)
        _refuse_ignored_switches(request)  # now, since only a session loads the system's TensorRT
        return session, request, warnings + more

    def build_cache(
        self, key: str, options: Mapping[str, str], where: Environment, cache: "Cache", keep: bool, tf32: bool
    ) -> BuildCache:
        from modeltests.backends.tensorrt.engines import Engines

        return Engines(key, options, where, cache, keep, tf32)

    def built(self, request: SessionRequest) -> dict[Path, int] | None:
        if request.options.get("trt_engine_cache_enable") == "False":
            return None
        return engine_files(request)


class _Native(_TensorRt):
    fallbacks = ()
    backend = "modeltests.backends.tensorrt.native.session"
    uses_onnxruntime = thread_safe = False
    option_readers = _NATIVE_OPTIONS

    def is_installed(self) -> bool:
        return libraries.tensorrt_module_name() is not None

    def library_problems(self) -> list[tuple[str, str]]:
        remedy = "install TensorRT 10 or 11 (the 'tensorrt' extra, or 'tensorrt-cu12' for CUDA 12)"
        return [] if self.is_installed() else [("the Python package 'tensorrt' is not installed", remedy)]

    def _set_fp16_flag(self, request: SessionRequest) -> bool:
        from modeltests.backends.tensorrt.native.build import tensorrt

        return hasattr(tensorrt().BuilderFlag, "FP16")


class _Plugin(_TensorRt):
    """The provider as a plugin. It has the same options, but the runtime under it may have no CUDA."""

    fallbacks = (CPU,)
    device_memory = None
    graph_options = ()
    library_names: tuple[str, ...] = ("onnxruntime_ep_tensorrt", "tensorrt_plugin_ep", "ORTTensorRTEp")

    def __init__(self, name: str, alias: str) -> None:
        super().__init__(name)
        self.name_targets_in_full(alias)

    def is_installed(self) -> bool:
        return True  # only its own library knows which TensorRT it needs

    def library_problems(self) -> list[tuple[str, str]]:
        return []

    def is_default(self, has_gpu: bool, installed: bool) -> bool:
        return False

    def load_libraries(self) -> None:
        libraries.preload_cuda()
        super().load_libraries()


class _Rtx(_Plugin):
    """TensorRT-RTX. A model's own types hold, and it caches its compiled kernels in place of engines and timings."""

    caches_engines = False
    option_readers = _RTX_OPTIONS
    shape_options = profiles.RTX_KEYS
    library_names = ("nv_tensorrt_rtx",)

    def _has_fp16_flag(self, version: str | None) -> bool:
        return False

    def session_options(self, request: SessionRequest, onnxruntime: str) -> dict[str, str]:
        options = profiles.as_options(request.profiles, self.shape_options)
        if len(request.profiles) > 1:
            options["nv_multi_profile_enable"] = "1"
        if not onnxruntime.startswith("1.22."):  # 1.22 lacks the key
            options["nv_runtime_cache_path"] = str(request.scratch / ENGINES)
        return options

    def load_libraries(self) -> None:
        libraries.preload_cuda()

    def build_cache(
        self, key: str, options: Mapping[str, str], where: Environment, cache: "Cache", keep: bool, tf32: bool
    ) -> BuildCache:
        return BuildCache()


def _has_switches(version: str | None) -> bool:
    return not version or int(version.partition(".")[0]) < _FIRST_WITHOUT_SWITCHES


def _refuse_ignored_switches(request: SessionRequest) -> None:
    """Raise CaseError for an option that asks for a precision which this TensorRT would not use."""
    for key in _SWITCHES:
        if key == "trt_fp16_enable" and request.target.fp16:  # its model has been converted
            continue
        if request.options.get(key) == "True" and not _has_switches(version := libraries.tensorrt_version()):
            remedy = "Leave it out, and use an FP16 target or a model of that type."
            raise CaseError(f"TensorRT {version} ignores {key}, and would compute in FP32. {remedy}")


PROVIDERS = [
    _TensorRt(TENSORRT, "tensorrt", "tensorrt-fp16"),
    _Native(NATIVE, "trt-native", "trt-native-fp16"),
    _Plugin(TENSORRT_PLUGIN, "trt-plugin"),
    _Rtx(TENSORRT_RTX, "trt-rtx"),
]
