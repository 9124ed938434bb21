"""Sessions of ONNX Runtime that prove which provider they use."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime

from modeltests.backends.options import level_name, providers_of
from modeltests.backends.ort import custom_ops, narrow, placement
from modeltests.backends.ort.binding import BoundDecoder
from modeltests.backends.ort.node_times import end_profile, node_times, start_profile
from modeltests.backends.plugins import devices
from modeltests.backends.registry import provider_named, provider_of
from modeltests.backends.session import (
    Bound,
    Cache,
    Mode,
    NodeTime,
    Placement,
    ProfilesIncomplete,
    ProviderLost,
    ProviderMissing,
    Registration,
    SessionRequest,
)
from modeltests.backends.session_settings import attributes_of, entries_of
from modeltests.backends.targets import CPU, Target
from modeltests.common.errors import CaseError

_SEED = 1
_HOLDER = "holds-the-device.onnx"
_holder: list[tuple[dict[str, str], "OrtSession"]] = []  # at most one, with its options
_NUMPY_NAMES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(double)": "float64"}


def load_libraries(target: Target, plugin: Registration | None) -> None:
    """Load what each of the target's providers needs, the fallbacks first, then the custom operators and the plugin."""
    _load_providers(target)
    if plugin:
        devices.of(plugin)


@functools.cache
def _load_providers(target: Target) -> None:
    for name in reversed(target.providers):
        provider_named(name).load_libraries()
    custom_ops.libraries()


class OrtSession:
    """A session of ONNX Runtime that raises ProviderLost as soon as its provider is dropped."""

    def __init__(self, request: SessionRequest, *, trace: bool = False) -> None:
        self._request = request
        available = onnxruntime.get_available_providers()
        if not request.plugin and request.target.provider not in available:
            lacking = f"this build of ONNX Runtime has no {request.target.provider}"
            raise ProviderMissing(f"{lacking}, only {', '.join(available)}")
        if provider_of(request.target).reopens_device and request.model.name != _HOLDER:
            _hold_device(request, wanted=trace)
        onnxruntime.set_seed(_SEED)  # or a random operator would depend on its worker, and on what ran there before
        settings, providers = _settings(request, trace=trace), providers_of(request, onnxruntime.__version__)
        more: dict[str, Any] = {} if request.plugin else {"providers": providers}
        if request.plugin:  # the CPU takes what it leaves
            devices.add_to(settings, request.plugin, *providers[0])
        if request.disabled_optimisers:
            more["disabled_optimizers"] = set(request.disabled_optimisers)
        try:
            self._session = onnxruntime.InferenceSession(str(request.model), settings, enable_fallback=0, **more)
        except Exception as error:
            if "no associated shape profiles" in str(error):
                raise ProfilesIncomplete(str(error)) from error
            raise
        self._session.disable_fallback()
        self._require_provider()
        self._narrow_inputs = {port.name for port in self._session.get_inputs() if narrow.is_narrow(port.type)}
        self._narrow_outputs = any(narrow.is_narrow(port.type) for port in self._session.get_outputs())
        if self._narrow_inputs or self._narrow_outputs:
            narrow.require_support()

    def run(self, inputs: dict[str, Any]) -> list[Any]:
        """Run once, and return the outputs in the graph's order."""
        outputs = self._call(inputs)()
        self._require_provider()
        return [narrow.from_runtime(value) for value in outputs] if self._narrow_outputs else list(outputs)

    def _call(self, inputs: dict[str, Any]) -> Callable[[], Any]:
        feeds = {
            name: narrow.to_runtime(value) if self._narrow_outputs or name in self._narrow_inputs else _feed(value)
            for name, value in inputs.items()
            if value is not None
        }
        run = self._session.run_with_ort_values if self._narrow_outputs else self._session.run
        return functools.partial(run, None, feeds)

    def bind(self, inputs: dict[str, Any], like: list[Any]) -> Bound:
        """Make ready to time these inputs in the request's mode."""
        if self._request.mode is Mode.END_TO_END:
            return Bound(self._call(inputs), lambda: self.run(inputs))
        plain = (isinstance(value, np.ndarray) and value.dtype.kind != "O" for value in (*inputs.values(), *like))
        if not all(plain) or self._narrow_inputs or self._narrow_outputs:
            raise CaseError("only tensors of numpy's own numbers can stay on the GPU. Use --timing-mode end-to-end.")
        ports, binding = self._session.get_outputs(), self._session.io_binding()
        blanks = [
            np.zeros(value.shape, _NUMPY_NAMES.get(port.type, value.dtype))
            for port, value in zip(ports, like, strict=True)
        ]
        fed, buffers = (
            [self._on_device(value) for value in inputs.values()],
            [self._on_device(blank) for blank in blanks],
        )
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

    def keeping(self, cache: Cache) -> Callable[[dict[str, Any]], list[Any]]:
        """Give a function like `run` that keeps a decoder's cache on the device, if its memory has a name."""
        provider = provider_of(self._request.target)
        memory = "cpu" if provider.name == CPU else provider.device_memory or provider.opaque_memory
        if not memory or self._narrow_inputs or self._narrow_outputs:
            return self.run
        return BoundDecoder(
            self._session, cache, (memory, self._request.device_id), opaque=bool(provider.opaque_memory)
        )

    def placement(self) -> Placement:
        """Report where the nodes ran."""
        return placement.read(self._session, self._request)

    def node_times(self) -> tuple[list[NodeTime], float]:
        """End the profile, and give the time of each node and of a whole run."""
        return node_times(end_profile(self._session))

    def _on_device(self, array: Any) -> Any:
        memory = provider_of(self._request.target).device_memory
        return onnxruntime.OrtValue.ortvalue_from_numpy(array, memory, self._request.device_id)

    def _require_provider(self) -> None:
        wanted, active = self._request.target.provider, self._session.get_providers()
        if wanted not in active:
            raise ProviderLost(f"ONNX Runtime dropped {wanted} and kept only {', '.join(active)}")


open_session = OrtSession


def _settings(request: SessionRequest, *, trace: bool) -> Any:
    """Make the SessionOptions of a request."""
    settings, entries = custom_ops.session_options(), {}
    settings.graph_optimization_level = _level(request.optimisation)
    if request.takes_turns:
        entries["session.force_spinning_stop"] = "1"
    if request.shares_cores or (trace and not provider_of(request.target).compiles):  # nothing is timed
        entries["session.intra_op.allow_spinning"] = "0"
    if request.context_file:
        entries |= {"ep.context_enable": "1", "ep.context_file_path": str(request.context_file)}
    for key, text in (entries | entries_of(request.session_settings)).items():
        settings.add_session_config_entry(key, text)
    for key, value in attributes_of(request.session_settings).items():
        try:
            setattr(settings, key, value if isinstance(value, int) else functools.reduce(getattr, value, onnxruntime))
        except AttributeError:
            setting = f"{key}={request.session_settings[key]}"
            raise CaseError(f"ONNX Runtime {onnxruntime.__version__} has no {setting}. Leave it out.") from None
    if trace:
        placement.ask_for(settings, request)
    if request.profiled:
        start_profile(settings, request)
    return settings


def _hold_device(request: SessionRequest, *, wanted: bool) -> None:
    """Keep a device open from one validation to the next, with an idle session.

    Some options count only as the device opens, so it is let go for a session that has others.
    """
    if _holder and _holder[0][0] != request.options:
        _holder.clear()
    if wanted and not _holder:
        graph = '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) { y = Relu(x) }'
        (path := request.scratch / _HOLDER).write_bytes(onnx.parser.parse_model(graph).SerializeToString())
        idle = SessionRequest(path, request.target, request.scratch, request.options, plugin=request.plugin)
        _holder.append((request.options, OrtSession(replace(idle, shares_cores=True))))


def _level(name: str) -> Any:
    member = level_name(name)
    if not hasattr(onnxruntime.GraphOptimizationLevel, member):
        raise CaseError(f"ONNX Runtime {onnxruntime.__version__} has no optimisation level '{name}'. Choose another.")
    return getattr(onnxruntime.GraphOptimizationLevel, member)


def _feed(value: Any) -> Any:
    """Turn a map's values into Python scalars, as ONNX Runtime takes them."""
    if isinstance(value, dict):
        return {key: np.asarray(item).item() for key, item in value.items()}
    return [_feed(item) for item in value] if isinstance(value, list) else value
