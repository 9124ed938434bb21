"""ONNX Runtime, from 1.17 on."""

import functools
import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from modeltests.backends import nvidia_libraries
from modeltests.backends.session import ProviderLost, SessionRequest
from modeltests.backends.targets import CUDA, TENSORRT, Target

_COPIES = ("MemcpyFromHost", "MemcpyToHost")  # added by the runtime, so no evidence that a provider did work


@functools.cache
def load_libraries(target: Target) -> None:
    if CUDA in target.providers and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()
    if TENSORRT in target.providers:
        nvidia_libraries.preload_tensorrt()


class OrtSession:
    def __init__(self, request: SessionRequest, *, trace: bool) -> None:
        self._target = request.target
        available = onnxruntime.get_available_providers()
        if self._target.provider not in available:
            raise ProviderLost(
                f"this build of ONNX Runtime has no {self._target.provider}, only {', '.join(available)}"
            )
        settings = onnxruntime.SessionOptions()
        if not request.optimise:
            settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._records = hasattr(onnxruntime.InferenceSession, "get_provider_graph_assignment_info")
        if trace and self._records:
            settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        elif trace:
            settings.enable_profiling = True
            settings.profile_file_prefix = str(request.scratch / "profile")
        providers = [(self._target.provider, request.options), *self._target.providers[1:]]
        self._session = onnxruntime.InferenceSession(
            str(request.model), settings, providers=providers, enable_fallback=0
        )
        self._session.disable_fallback()
        self._require_provider()

    def run(self, inputs: dict[str, Any]) -> list[Any]:
        outputs = self.bind(inputs)()
        self._require_provider()
        return outputs

    def bind(self, inputs: dict[str, Any]) -> Callable[[], list[Any]]:
        feeds = {name: _feed(value) for name, value in inputs.items() if value is not None}
        return functools.partial(self._session.run, None, feeds)

    def placement(self) -> dict[str, int]:
        if self._records:
            parts = self._session.get_provider_graph_assignment_info()
            nodes = [(part.ep_name, node.op_type) for part in parts for node in part.get_nodes()]
        else:
            events = json.loads(Path(self._session.end_profiling()).read_bytes())
            kernels = {
                (event["name"], event["args"].get("node_index")): event["args"]
                for event in events
                if event.get("cat") == "Node" and event["name"].endswith("_kernel_time")
            }
            nodes = [(kernel["provider"], kernel["op_name"]) for kernel in kernels.values()]
        return dict(Counter(provider for provider, op_type in nodes if op_type not in _COPIES))

    def _require_provider(self) -> None:
        active = self._session.get_providers()
        if self._target.provider not in active:
            raise ProviderLost(f"ONNX Runtime dropped {self._target.provider} and kept only {', '.join(active)}")


def _feed(value: Any) -> Any:
    """ONNX Runtime takes a map's values as Python scalars."""
    if isinstance(value, dict):
        return {key: np.asarray(item).item() for key, item in value.items()}
    return [_feed(item) for item in value] if isinstance(value, list) else value
