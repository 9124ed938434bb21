"""The options that each provider of a session is given. This does not load the runtime."""

from modeltests.backends.session import ENGINES, Mode, SessionRequest
from modeltests.backends.targets import CUDA, TENSORRT
from modeltests.backends.tensorrt import profiles


def provider_options(provider: str, request: SessionRequest, onnxruntime: str) -> dict[str, str]:
    under_test, as_graph = provider == request.target.provider, request.mode is Mode.CUDA_GRAPH
    options = {}
    if provider == CUDA:
        options["device_id"] = str(request.device_id)
        if not request.allow_tf32 and not onnxruntime.startswith("1.17."):  # 1.17 lacks the key
            options["use_tf32"] = "0"
        if as_graph and under_test:
            options["enable_cuda_graph"] = "1"
    if provider == TENSORRT:
        options = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(request.scratch / ENGINES)}
        options |= {"trt_fp16_enable": str(request.target.fp16), "trt_cuda_graph_enable": str(as_graph)}
        if request.timing_cache:
            options |= {"trt_timing_cache_enable": "True", "trt_timing_cache_path": str(request.timing_cache.parent)}
        options |= profiles.as_options(request.profiles)
    return options | request.options if under_test else options


def level_name(optimisation: str) -> str:
    """In GraphOptimizationLevel."""
    return "ORT_DISABLE_ALL" if optimisation == "disable" else f"ORT_ENABLE_{optimisation.upper()}"
