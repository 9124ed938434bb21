"""ONNX Runtime's CUDA provider."""

import os
from collections.abc import Mapping
from dataclasses import replace

from modeltests.backends.cuda import driver, libraries
from modeltests.backends.option_table import ADDRESS, BYTES, boolean, integer, keys, one_of
from modeltests.backends.provider import Gpu, Provider
from modeltests.backends.session import Mode, SessionRequest
from modeltests.backends.targets import CUDA

GRAPH_KEYS = ("enable_cuda_graph", "trt_cuda_graph_enable")
_FIRST_WITH_TF32 = 80
DEVICE_OPTIONS = {"device_id": integer(), "user_compute_stream": ADDRESS, "has_user_compute_stream": ADDRESS}
_OPTIONS = {
    **DEVICE_OPTIONS,
    **keys(
        """use_tf32 do_copy_in_default_stream cudnn_conv_use_max_workspace enable_cuda_graph enable_cudnn
        cudnn_conv1d_pad_to_nc1d enable_skip_layer_norm_strict_mode prefer_nhwc use_ep_level_unified_stream
        fuse_conv_bias tunable_op_enable tunable_op_tuning_enable""",
        boolean(),
    ),
    **keys("sdpa_kernel tunable_op_max_tuning_duration_ms", integer()),
    **keys("alloc free empty_cache", ADDRESS, prefix="gpu_external_"),
    "gpu_mem_limit": BYTES,
    "arena_extend_strategy": one_of("kNextPowerOfTwo", "kSameAsRequested"),
    "cudnn_conv_algo_search": one_of("EXHAUSTIVE", "HEURISTIC", "DEFAULT"),
}


class Cuda(Provider):
    """The CUDA provider, and what TensorRT has in common with it."""

    uses_gpu = has_tf32 = rounding_measured = True
    device_memory: str | None = "cuda"
    option_readers = _OPTIONS
    probe_options = ("device_id", "use_tf32")
    graph_options: tuple[str, ...] = GRAPH_KEYS
    profile_notes = ("the profile waits for each of the GPU's kernels, so its times add up to more than the latency",)

    def is_default(self, has_gpu: bool, installed: bool) -> bool:
        return has_gpu

    def gpu(self, gpus: list[Gpu], options: Mapping[str, str]) -> Gpu | None:
        return next(iter(gpus[int(options.get("device_id", 0)) :]), None)

    def describe(self, request: SessionRequest) -> tuple[dict[str, str], Gpu]:
        return libraries.loaded_versions(), driver.describe_gpu(request.device_id)

    def obstacles(self, gpu_problem: str, installed: bool, libraries: list[str]) -> list[tuple[str, str]]:
        found = {gpu_problem: "use a machine with an NVIDIA GPU and its driver (in Docker: --gpus all)"}
        if lacking := ", ".join(name for name in libraries if name != "libcuda.so.1"):  # that is the driver
            found[f"these libraries are missing: {lacking}"] = "install the CUDA libraries (the 'gpu' extra)"
        return [(cause, remedy) for cause, remedy in found.items() if cause]

    def expects_tf32(self, gpu: Gpu | None, allowed: bool | None) -> bool:
        allowed = os.environ.get("NVIDIA_TF32_OVERRIDE") != "0" if allowed is None else allowed
        return allowed and gpu is not None and gpu.capability >= _FIRST_WITH_TF32

    def session_options(self, request: SessionRequest, onnxruntime: str) -> dict[str, str]:
        options = {"device_id": str(request.device_id)}
        if not request.allow_tf32 and not onnxruntime.startswith("1.17."):  # 1.17 lacks the key
            options["use_tf32"] = "0"
        if request.mode is Mode.CUDA_GRAPH and request.target.provider == CUDA:
            options["enable_cuda_graph"] = "1"
        return options

    def variables(self, request: SessionRequest) -> dict[str, str]:
        return {"CUDA_LAUNCH_BLOCKING": "1"} if request.profiled else {}  # or a node's time is only its launch

    def load_libraries(self) -> None:
        libraries.preload_cuda()

    def without_tf32(self, request: SessionRequest) -> SessionRequest:
        options = {key: value for key, value in request.options.items() if key != "use_tf32"}
        return replace(request, options=options, allow_tf32=False)


PROVIDERS = [Cuda(CUDA, "cuda", "cuda-fp16")]
