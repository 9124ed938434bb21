"""Sessions of ONNX Runtime that prove which provider they use."""

import functools
from typing import Any

import numpy as np
import onnxruntime

from modeltests.backends import nvidia_libraries, profiles
from modeltests.backends.ort import placement
from modeltests.backends.session import (
    ENGINES,
    Bound,
    Mode,
    Placement,
    ProfilesIncomplete,
    ProviderLost,
    SessionRequest,
)
from modeltests.backends.targets import CUDA, TENSORRT, Target
from modeltests.common.errors import CaseError

_NUMPY_NAMES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(double)": "float64"}


@functools.cache
def load_libraries(target: Target) -> None:
    if CUDA in target.providers and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()
    if TENSORRT in target.providers:
        nvidia_libraries.preload_tensorrt()


class OrtSession:
    def __init__(self, request: SessionRequest, *, trace: bool = False) -> None:
        self._request = request
        available = onnxruntime.get_available_providers()
        if request.target.provider not in available:
            lacking = f"this build of ONNX Runtime has no {request.target.provider}"
            raise ProviderLost(f"{lacking}, only {', '.join(available)}")
        settings = onnxruntime.SessionOptions()
        if not request.optimise:
            settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if trace:
            placement.ask_for(settings, request)
        providers = [(name, _provider_options(name, request)) for name in request.target.providers]
        try:
            self._session = onnxruntime.InferenceSession(
                str(request.model), settings, providers=providers, enable_fallback=0
            )
        except Exception as error:
            if "no associated shape profiles" in str(error):
                raise ProfilesIncomplete(str(error)) from error
            raise
        self._session.disable_fallback()
        self._require_provider()

    def run(self, inputs: dict[str, Any]) -> list[Any]:
        outputs: list[Any] = self._session.run(None, _feeds(inputs))
        self._require_provider()
        return outputs

    def bind(self, inputs: dict[str, Any], like: list[Any]) -> Bound:
        if self._request.mode is Mode.END_TO_END:
            return Bound(functools.partial(self._session.run, None, _feeds(inputs)), lambda: self.run(inputs))
        if not all(isinstance(value, np.ndarray) and value.dtype.kind != "O" for value in (*inputs.values(), *like)):
            raise CaseError("only tensors of numbers can stay on the GPU. Use --timing-mode end-to-end.")
        ports, binding = self._session.get_outputs(), self._session.io_binding()
        blanks = [
            np.zeros(value.shape, _NUMPY_NAMES.get(port.type, value.dtype))
            for port, value in zip(ports, like, strict=True)
        ]
        fed, buffers = [self._on_gpu(value) for value in inputs.values()], [self._on_gpu(blank) for blank in blanks]
        for name, value in zip(inputs, fed, strict=True):
            binding.bind_ortvalue_input(name, value)
        for port, buffer in zip(ports, buffers, strict=True):
            binding.bind_ortvalue_output(port.name, buffer)

        def call() -> None:
            self._session.run_with_iobinding(binding)
            binding.synchronize_outputs()

        def outputs() -> list[Any]:
            for buffer, blank in zip(buffers, blanks, strict=True):
                buffer.update_inplace(blank)
            binding.synchronize_inputs()
            call()
            self._require_provider()
            return list(binding.copy_outputs_to_cpu())

        return Bound(call, outputs)

    def placement(self) -> Placement:
        return placement.read(self._session, self._request)

    def _on_gpu(self, array: Any) -> Any:
        return onnxruntime.OrtValue.ortvalue_from_numpy(array, "cuda", self._request.device_id)

    def _require_provider(self) -> None:
        wanted, active = self._request.target.provider, self._session.get_providers()
        if wanted not in active:
            raise ProviderLost(f"ONNX Runtime dropped {wanted} and kept only {', '.join(active)}")


open_session = OrtSession


def _provider_options(provider: str, request: SessionRequest) -> dict[str, str]:
    under_test, as_graph = provider == request.target.provider, request.mode is Mode.CUDA_GRAPH
    options = {}
    if provider == CUDA:
        options["device_id"] = str(request.device_id)
        if not request.allow_tf32 and not onnxruntime.__version__.startswith("1.17."):  # 1.17 lacks the key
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


def _feeds(inputs: dict[str, Any]) -> dict[str, Any]:
    return {name: _feed(value) for name, value in inputs.items() if value is not None}


def _feed(value: Any) -> Any:
    """ONNX Runtime takes a map's values as Python scalars."""
    if isinstance(value, dict):
        return {key: np.asarray(item).item() for key, item in value.items()}
    return [_feed(item) for item in value] if isinstance(value, list) else value
