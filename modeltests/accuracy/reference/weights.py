"""Read a model's tensors from where they lie, each when it is needed."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from modeltests.common.nodes import with_inner


def read_weight(tensor: onnx.TensorProto, folder: Path) -> Any:
    """Return a tensor's elements. Those in a file are mapped, so they take memory only while they are held."""
    if not tensor.external_data:
        return numpy_helper.to_array(tensor)
    if tensor.data_type >= onnx.TensorProto.BFLOAT16:  # numpy has no such type of its own
        copy = onnx.TensorProto.FromString(tensor.SerializeToString())
        _fill(copy, folder)
        return numpy_helper.to_array(copy)
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type))
    return np.frombuffer(_mapped(tensor, folder), dtype, math.prod(tensor.dims)).reshape(tensor.dims)


def with_weights(node: onnx.NodeProto, folder: Path) -> onnx.NodeProto:
    """Return the node, or a copy that holds the tensors of its attributes and subgraphs if those lie in files."""
    if not _in_files(node):
        return node
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    for tensor in _in_files(copy):
        _fill(tensor, folder)
    return copy


def _in_files(node: onnx.NodeProto) -> list[onnx.TensorProto]:
    attributes = (attribute for inner in with_inner([node]) for attribute in inner.attribute)
    tensors = (tensor for each in attributes for tensor in (each.t, *each.tensors, *each.g.initializer))
    return [tensor for tensor in tensors if tensor.external_data]


def _fill(tensor: onnx.TensorProto, folder: Path) -> None:
    tensor.raw_data = _mapped(tensor, folder).tobytes()
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def _mapped(tensor: onnx.TensorProto, folder: Path) -> Any:
    where = {entry.key: entry.value for entry in tensor.external_data}
    length = int(where["length"]) if "length" in where else None
    return np.memmap(folder / where["location"], np.uint8, "r", int(where.get("offset", 0)), length)
