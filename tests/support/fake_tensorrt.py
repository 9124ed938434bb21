"""Stands in for the `tensorrt` package: TensorRT-RTX's real parser and builder, and a runtime on the CPU.

That builder has no FP16 flag and types every network strongly, so it plays TensorRT 11.
"""

import ctypes
import json
import os
import sys

import numpy as np
import onnx
import tensorrt_rtx as real
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from tensorrt_rtx import *  # noqa: F403

__version__ = os.environ.get("FAKE_TENSORRT", "11.1.0.106")
_parsed = {}


class OnnxParser(real.OnnxParser):
    def parse_from_file(self, path):
        _parsed["model"] = path
        return super().parse_from_file(path)


class Builder(real.Builder):
    def build_serialized_network(self, network, config):
        assert "onnxruntime" not in sys.modules
        if super().build_serialized_network(network, config) is None:
            return None
        inputs = [network.get_input(index) for index in range(network.num_inputs)]
        ports = [*inputs, *(network.get_output(index) for index in range(network.num_outputs))]
        shapes = [each.name for each in inputs if each.is_shape_tensor]
        return json.dumps(
            {**_parsed, "shapes": shapes, "types": {each.name: each.dtype.name for each in ports}}
        ).encode()


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, content):
        return _Engine(**json.loads(content)) if content.startswith(b"{") else None


class MatMul(OpRun):
    def _run(self, left, right):  # numpy takes a minute over the probe's products in float16
        return (np.matmul(left, right, dtype=np.float32).astype(left.dtype),)


class _Engine:
    active_optimization_profile = 0

    def __init__(self, model, shapes, types):
        loaded = onnx.load(model)
        self._evaluator, self._on_host = ReferenceEvaluator(loaded, new_ops=[MatMul]), shapes
        self._types = types  # as the real parser has them
        self._ports = {port.name: port.type.tensor_type for port in (*loaded.graph.input, *loaded.graph.output)[::-1]}
        self._shapes, self._addresses, self._allocators = {}, {}, {}
        self.num_io_tensors = len(self._ports)
        self.set_tensor_address, self.set_output_allocator = self._addresses.__setitem__, self._allocators.__setitem__

    def create_execution_context(self):
        return self

    def get_tensor_name(self, index):
        return list(self._ports)[index]

    def get_tensor_mode(self, name):
        return real.TensorIOMode.INPUT if name in self._evaluator.input_names else real.TensorIOMode.OUTPUT

    def get_tensor_location(self, name):
        return real.TensorLocation.HOST if name in self._on_host else real.TensorLocation.DEVICE

    def get_tensor_dtype(self, name):
        return getattr(real.DataType, self._types[name])

    def _numpy_type(self, name):
        declared = onnx.helper.tensor_dtype_to_np_dtype(self._ports[name].elem_type)
        return np.float32 if self._types[name] == "FLOAT" else declared

    def set_optimization_profile_async(self, index, stream):
        print("profile", index)
        self.active_optimization_profile = index

    def set_input_shape(self, name, shape):
        self._shapes[name] = shape
        return True

    def execute_async_v3(self, stream):
        inputs = {name: np.empty(shape, self._numpy_type(name)) for name, shape in self._shapes.items()}
        for name, array in inputs.items():
            ctypes.memmove(array.ctypes.data, self._addresses[name], array.nbytes)
        for name, value in zip(self._evaluator.output_names, self._evaluator.run(None, inputs), strict=True):
            value = value.astype(self._numpy_type(name))
            address = self._allocators[name].reallocate_output_async(name, 0, value.nbytes, 256, stream)
            ctypes.memmove(address, value.tobytes(), value.nbytes)
            self._allocators[name].notify_shape(name, value.shape)
        return True
