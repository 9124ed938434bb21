"""Build a TensorRT engine from an ONNX file, with TensorRT's Python package."""

import functools
import importlib
from typing import Any

from modeltests.backends.cuda.libraries import tensorrt_module_name
from modeltests.backends.session import CacheRefused, ProviderLost, SessionRequest
from modeltests.backends.tensorrt.profiles import Profile
from modeltests.common.errors import CaseError

_PRECISIONS = {"trt_fp16_enable": "FP16", "trt_bf16_enable": "BF16"}  # TensorRT 11 has neither flag
_NUMBERS = {"trt_builder_optimization_level": "builder_optimization_level", "trt_auxiliary_streams": "max_aux_streams"}


@functools.cache
def tensorrt() -> Any:
    """Import the package, or raise ProviderLost."""
    if not (name := tensorrt_module_name()):
        raise ProviderLost("the Python package 'tensorrt' is not installed")
    return importlib.import_module(name)


@functools.cache
def logger() -> Any:
    """Return the process's one logger, as TensorRT requires. It prints to the worker's log."""
    trt = tensorrt()
    made = trt.Logger(trt.Logger.WARNING)
    if hasattr(trt, "init_libnvinfer_plugins"):
        trt.init_libnvinfer_plugins(made, "")
    return made


def build_engine(request: SessionRequest) -> bytes:
    """Parse the request's model, and return its serialised engine. Raises CaseError."""
    trt = tensorrt()
    builder = trt.Builder(logger())
    options = {"trt_fp16_enable": str(request.target.fp16), **request.options}
    asked = [flag for key, flag in _PRECISIONS.items() if options.get(key) == "True"]
    lowered = [getattr(trt.BuilderFlag, flag) for flag in asked if hasattr(trt.BuilderFlag, flag)]
    # As in ONNX Runtime's provider, the model's own types hold unless a flag lets TensorRT choose.
    network = builder.create_network(0 if lowered else 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger())
    if not parser.parse_from_file(str(request.model)):
        errors = "; ".join(" ".join(str(parser.get_error(index)).split()) for index in range(parser.num_errors))
        raise CaseError(f"{request.model}: TensorRT cannot parse it: {errors[:1000]}")
    config = builder.create_builder_config()
    for flag in lowered:
        config.set_flag(flag)
    _configure(config, request)
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    for profile in request.profiles or ([{}] if any(tensor.is_shape_tensor for tensor in inputs) else []):
        if config.add_optimization_profile(_profile(builder, inputs, profile, request.value_ranges)) < 0:
            raise CaseError(f"{request.model}: TensorRT refused a shape profile. The log has its reason.")
    cache = None
    if path := request.timing_cache:
        cache = config.create_timing_cache(path.read_bytes() if path.exists() else b"")
        forced = request.options.get("trt_force_timing_cache") == "True"
        if cache is None or not config.set_timing_cache(cache, forced):
            raise CacheRefused(f"{path}: TensorRT refused the timing cache.")
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise CaseError(f"{request.model}: TensorRT could not build an engine. The log has its reason.")
    if path and cache is not None:
        path.write_bytes(bytes(config.get_timing_cache().serialize()))
    return bytes(engine)


def _configure(config: Any, request: SessionRequest) -> None:
    trt, options = tensorrt(), request.options
    if options.get("trt_sparsity_enable") == "True":
        config.set_flag(trt.BuilderFlag.SPARSE_WEIGHTS)
    for key, attribute in _NUMBERS.items():
        if int(options.get(key, -1)) >= 0:
            setattr(config, attribute, int(options[key]))
    if workspace := int(options.get("trt_max_workspace_size", 0)):
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace)
    if not request.allow_tf32:
        config.clear_flag(trt.BuilderFlag.TF32)


def _profile(builder: Any, inputs: list[Any], shapes: Profile, values: Profile) -> Any:
    profile = builder.create_optimization_profile()
    for tensor in inputs:
        if tensor.is_shape_tensor and (span := values.get(tensor.name)):
            profile.set_shape_input(tensor.name, span.low, span.best, span.high)
        elif span := shapes.get(tensor.name):
            profile.set_shape(tensor.name, span.low, span.best, span.high)
    return profile
