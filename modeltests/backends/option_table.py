"""The options of each provider. ONNX Runtime checks them only on a GPU, and then only by falling back."""

import re
from collections.abc import Callable

from modeltests.backends.targets import CPU, CUDA, NATIVE, TENSORRT, TENSORRT_PLUGIN, TENSORRT_RTX, WEBGPU
from modeltests.backends.tensorrt.profiles import KEYS as PROFILE_KEYS
from modeltests.backends.tensorrt.profiles import RTX_KEYS, format_shapes, parse_shapes
from modeltests.common.files import absolute

# Returns a value as the provider spells it, or raises ValueError with what is expected.
Kind = Callable[[str], str]


def _flag(yes: str, no: str) -> Kind:
    def read(text: str) -> str:
        if text.lower() not in ("true", "false", "1", "0"):
            raise ValueError("expected true or false")
        return yes if text.lower() in ("true", "1") else no

    return read


def _integer(least: int = 0, most: int = 2**31 - 1) -> Kind:
    def read(text: str) -> str:
        if not re.fullmatch(r"-?[0-9]{1,20}", text) or not least <= int(text) <= most:
            raise ValueError(f"expected a whole number from {least} to {most}")
        return str(int(text))

    return read


def _one_of(*words: str) -> Kind:
    def read(text: str) -> str:
        for word in words:
            if word.lower() == text.lower():
                return word
        raise ValueError(f"expected one of {', '.join(words)}")

    return read


def _paths(text: str) -> str:
    """Make paths absolute, because a worker runs in its scratch folder."""
    return ";".join(str(absolute(path)) for path in text.split(";"))


def _shapes(text: str) -> str:
    return format_shapes(parse_shapes(text))


def _refused(why: str) -> Kind:
    def read(_: str) -> str:
        raise ValueError(f"{why}. Leave it out")

    return read


def _named(prefix: str, names: str, kind: Kind) -> dict[str, Kind]:
    return {prefix + name: kind for name in names.split()}


_BYTES = _integer(most=2**64 - 1)
_ADDRESS = _refused("it concerns an address in another process, which means nothing to a worker")
_COMMON = {"device_id": _integer(), "user_compute_stream": _ADDRESS, "has_user_compute_stream": _ADDRESS}

_WEBGPU = {
    **_named("", "enableInt64 enableRobustness preserveDevice", _flag("1", "0")),
    **_named("", "sessionBufferPoolGenerations multiRotaryCacheConcatOffset maxNumPendingDispatches", _integer()),
    **_named("", "storageBufferCacheMode uniformBufferCacheMode defaultBufferCacheMode", str),
    **_named("", "queryResolveBufferCacheMode validationMode forceCpuNodeNames", str),
    **_named("", "webgpuInstance webgpuDevice dawnProcTable deviceId", _ADDRESS),
    "preferredLayout": _one_of("NCHW", "NHWC"),
    "powerPreference": _one_of("high-performance", "low-power"),
    "dawnBackendType": _one_of("Vulkan", "D3D12"),
    "kvCacheQuantizationBits": _one_of("0", "4", "8"),
    "maxStorageBufferBindingSize": _BYTES,
    "enableGraphCapture": _refused("it needs inputs that stay on the device, and this provider is run end to end"),
    "device_id": _refused("WebGPU picks its own adapter, by powerPreference among the drivers in VK_ICD_FILENAMES"),
}

_CUDA = {
    **_COMMON,
    **_named(
        "",
        """use_tf32 do_copy_in_default_stream cudnn_conv_use_max_workspace enable_cuda_graph enable_cudnn
        cudnn_conv1d_pad_to_nc1d enable_skip_layer_norm_strict_mode prefer_nhwc use_ep_level_unified_stream
        fuse_conv_bias tunable_op_enable tunable_op_tuning_enable""",
        _flag("1", "0"),
    ),
    **_named("", "sdpa_kernel tunable_op_max_tuning_duration_ms", _integer()),
    **_named("gpu_external_", "alloc free empty_cache", _ADDRESS),
    "gpu_mem_limit": _BYTES,
    "arena_extend_strategy": _one_of("kNextPowerOfTwo", "kSameAsRequested"),
    "cudnn_conv_algo_search": _one_of("EXHAUSTIVE", "HEURISTIC", "DEFAULT"),
}

_TENSORRT = {
    **_COMMON,
    **_named(
        "trt_",
        """fp16_enable bf16_enable int8_enable int8_use_native_calibration_table dla_enable dump_subgraphs
        engine_cache_enable engine_decryption_enable engine_hw_compatible weight_stripped_engine_enable
        force_sequential_engine_build context_memory_sharing_enable layer_norm_fp32_fallback timing_cache_enable
        force_timing_cache detailed_build_log build_heuristics_enable sparsity_enable cuda_graph_enable
        dump_ep_context_model""",
        _flag("True", "False"),
    ),
    **_named(
        "trt_",
        """engine_cache_path engine_cache_prefix timing_cache_path ep_context_file_path tactic_sources
        op_types_to_exclude preview_features""",
        str,
    ),
    **_named(
        "trt_",
        "int8_calibration_table_name engine_decryption_lib_path onnx_model_folder_path extra_plugin_lib_paths",
        _paths,
    ),
    **_named(
        "trt_",
        "load_user_initializer onnx_bytestream onnx_bytestream_size external_data_bytestream "
        "external_data_bytestream_size",
        _refused("ONNX Runtime does not take it from Python"),
    ),
    **_named("trt_", "max_partition_iterations min_subgraph_size", _integer(least=1)),
    **dict.fromkeys(PROFILE_KEYS, _shapes),
    "trt_max_workspace_size": _BYTES,
    "trt_dla_core": _integer(),
    "trt_builder_optimization_level": _integer(most=5),
    "trt_auxiliary_streams": _integer(least=-1),
    "trt_ep_context_embed_mode": _integer(most=1),
}

_NATIVE_KEYS = """fp16_enable bf16_enable sparsity_enable max_workspace_size builder_optimization_level
    auxiliary_streams cuda_graph_enable engine_cache_enable engine_cache_path timing_cache_enable timing_cache_path
    force_timing_cache"""
_NATIVE = {key: _TENSORRT[key] for key in ("device_id", *PROFILE_KEYS, *_named("trt_", _NATIVE_KEYS, str))}

_RTX = {
    **_COMMON,
    **_named(
        "nv_", "dump_subgraphs detailed_build_log multi_profile_enable use_external_data_initializer", _flag("1", "0")
    ),
    **_named("nv_", "max_workspace_size max_shared_mem_size", _BYTES),
    **_named("nv_", "weight_streaming_budget op_types_to_exclude", str),
    **dict.fromkeys(RTX_KEYS, _shapes),
    "nv_runtime_cache_path": _paths,
    "enable_cuda_graph": _flag("1", "0"),
}

TABLES: dict[str, dict[str, Kind]] = {
    CPU: {},
    CUDA: _CUDA,
    TENSORRT: _TENSORRT,
    TENSORRT_PLUGIN: _TENSORRT,
    TENSORRT_RTX: _RTX,
    NATIVE: _NATIVE,
    WEBGPU: _WEBGPU,
}
