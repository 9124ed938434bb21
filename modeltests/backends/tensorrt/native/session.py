"""Run a TensorRT engine."""

from collections import Counter
from typing import Any

import numpy as np
import onnx

from modeltests.backends.cuda.driver import Buffer, Stream
from modeltests.backends.session import (
    ENGINES,
    ONE_ENGINE,
    Bound,
    CacheRefused,
    Mode,
    NodeTime,
    Placement,
    Registration,
    SessionRequest,
)
from modeltests.backends.targets import NATIVE, Target
from modeltests.backends.tensorrt.native.build import build_engine, logger, tensorrt
from modeltests.common.errors import CaseError

_NARROW = {"BF16": onnx.TensorProto.BFLOAT16, "FP8": onnx.TensorProto.FLOAT8E4M3FN}  # which `trt.nptype` refuses


def load_libraries(target: Target, plugin: Registration | None) -> None:
    """Import TensorRT."""
    tensorrt()


class NativeSession:
    """One engine, with its buffers on the GPU."""

    def __init__(self, request: SessionRequest, *, trace: bool = False) -> None:
        self._request, self._trt = request, tensorrt()
        self._stream = Stream(request.device_id)
        self._runtime = self._trt.Runtime(logger())
        self._engine = self._runtime.deserialize_cuda_engine(_engine_bytes(request))
        self._context = self._engine and self._engine.create_execution_context()
        if self._context is None:
            raise CacheRefused(f"{request.model}: TensorRT could not deserialize its engine. See the log.")
        names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        is_input = {name: self._engine.get_tensor_mode(name) == self._trt.TensorIOMode.INPUT for name in names}
        self._inputs = {name: Buffer() for name in names if is_input[name]}
        self._outputs = {name: _allocator(self._trt) for name in request.output_names or names if not is_input[name]}
        self._dtypes = {name: self._dtype(name) for name in names}
        self._on_host: dict[str, Any] = {}
        for name, allocator in self._outputs.items():
            self._context.set_output_allocator(name, allocator)

    def run(self, inputs: dict[str, Any]) -> list[Any]:
        """Run once, and return the outputs in the graph's order."""
        self._feed(inputs)
        self._enqueue()
        return self._as_declared(self._fetch())

    def bind(self, inputs: dict[str, Any], like: list[Any]) -> Bound:
        """Make ready to time these inputs in the request's mode."""
        if self._request.mode is Mode.END_TO_END:
            return Bound(lambda: self.run(inputs), lambda: self.run(inputs))
        self._feed(inputs)
        replay = None

        def call() -> None:
            nonlocal replay
            (replay or self._enqueue)()
            self._stream.wait()
            if self._request.mode is Mode.CUDA_GRAPH and not replay:  # after one plain run, as TensorRT asks
                replay = self._stream.capture(self._enqueue)

        def outputs() -> list[Any]:
            for allocator, last in zip(self._outputs.values(), self._fetch(), strict=True):
                self._stream.wipe(allocator.buffer, last.nbytes)
            call()
            return self._as_declared(self._fetch())

        return Bound(call, outputs)

    def placement(self) -> Placement:
        """Report every node as TensorRT's, since nothing can fall back."""
        graph = onnx.load(str(self._request.model), load_external_data=False).graph
        return Placement({NATIVE: dict(Counter(node.op_type for node in graph.node))}, {NATIVE: 1.0})

    def node_times(self) -> tuple[list[NodeTime], float]:
        """Raise CaseError, since a profile cannot see inside an engine."""
        raise CaseError(ONE_ENGINE)

    def _feed(self, inputs: dict[str, Any]) -> None:
        self._choose_profile(inputs)
        for name, buffer in self._inputs.items():
            array = self._on_host[name] = np.asarray(inputs[name], self._dtypes[name], order="C")
            if not self._context.set_input_shape(name, array.shape):
                raise CaseError(f"TensorRT refused the shape {list(array.shape)} of input '{name}'.")
            if self._engine.get_tensor_location(name) == self._trt.TensorLocation.HOST:  # it holds a shape
                self._context.set_tensor_address(name, array.ctypes.data)
            else:
                self._stream.upload(array, buffer)
                self._context.set_tensor_address(name, buffer.address)

    def _choose_profile(self, inputs: dict[str, Any]) -> None:
        if len(self._request.profiles) > 1:
            for index, profile in enumerate(self._request.profiles):
                if all(span.holds(list(inputs[name].shape)) for name, span in profile.items()):
                    if index != self._context.active_optimization_profile:
                        self._context.set_optimization_profile_async(index, self._stream.handle)
                    return

    def _enqueue(self) -> None:
        if not self._context.execute_async_v3(self._stream.handle):
            raise CaseError(f"{self._request.model}: TensorRT failed to run its engine. The log has its reason.")

    def _fetch(self) -> list[Any]:
        arrays = []
        for name, allocator in self._outputs.items():
            shape = allocator.shape if allocator.shape is not None else self._context.get_tensor_shape(name)
            arrays.append(np.empty(tuple(shape), self._dtypes[name]))
            self._stream.download(allocator.buffer, arrays[-1])
        self._stream.wait()
        return arrays

    def _as_declared(self, arrays: list[Any]) -> list[Any]:
        wide, named = self._request.float64_outputs, zip(self._outputs, arrays, strict=True)
        return [array.astype(np.float64) if name in wide else array for name, array in named]

    def _dtype(self, name: str) -> Any:
        kind = self._engine.get_tensor_dtype(name)
        if kind.name in _NARROW:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(_NARROW[kind.name])
            if "float" not in dtype.name or dtype.itemsize != kind.itemsize:
                raise CaseError(f"'{name}' is {kind.name}, which needs onnx 1.19, not {onnx.__version__}. Upgrade it.")
            return dtype
        try:
            return self._trt.nptype(kind)
        except TypeError:
            remedy = "Cast it inside the model, or use the target tensorrt."
            raise CaseError(f"trt-native cannot pass '{name}' in or out as {kind.name}. {remedy}") from None


open_session = NativeSession


def _engine_bytes(request: SessionRequest) -> bytes:
    path = request.scratch / ENGINES / "native.engine"
    if path.exists():
        return path.read_bytes()
    engine = build_engine(request)
    if request.options.get("trt_engine_cache_enable") != "False":
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(engine)
    return engine


def _allocator(trt: Any) -> Any:
    """Make the object that TensorRT asks for an output's memory, whose size may depend on the data."""

    class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.IOutputAllocator.__init__(self)
            self.buffer = Buffer()
            self.shape: tuple[int, ...] | None = None

        def reallocate_output(self, name: str, memory: int, size: int, alignment: int, stream: int = 0) -> int:
            return self.buffer.reserve(size)

        reallocate_output_async = reallocate_output

        def notify_shape(self, name: str, shape: Any) -> None:
            self.shape = tuple(shape)

    return Allocator()
