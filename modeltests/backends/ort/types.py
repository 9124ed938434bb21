"""Find the type of every tensor in a model, including the outputs of operators that only ONNX Runtime knows."""

from pathlib import Path

import onnx
import onnxruntime
from onnx import helper

from modeltests.backends.ort import custom_ops
from modeltests.backends.targets import CPU

_TYPES = {f"tensor({name.lower()})": number for name, number in onnx.TensorProto.DataType.items()}


def with_types(model: onnx.ModelProto, folder: Path) -> onnx.ModelProto:
    """Return a copy whose `value_info` has the types, and such shapes as are known. `folder` holds its weights."""
    typed = onnx.shape_inference.infer_shapes(model)
    known = {port.name for port in (*typed.graph.value_info, *typed.graph.output) if _is_typed(port)}
    unknown = [name for node in typed.graph.node for name in node.output if name and name not in known]
    if not unknown:
        return typed
    asking = onnx.ModelProto.FromString(model.SerializeToString())
    outputs = {port.name for port in asking.graph.output}
    asking.graph.output.extend(onnx.ValueInfoProto(name=name) for name in unknown if name not in outputs)
    (path := folder / "types.onnx").write_bytes(asking.SerializeToString())
    settings = custom_ops.session_options()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.add_session_config_entry("session.disable_prepacking", "1")
    ports = onnxruntime.InferenceSession(str(path), settings, providers=[(CPU, {})]).get_outputs()
    kept = [port for port in typed.graph.value_info if port.name in known]
    found = [port for port in ports if port.name not in known and port.type in _TYPES]
    del typed.graph.value_info[:]
    typed.graph.value_info.extend(kept)
    typed.graph.value_info.extend(helper.make_tensor_value_info(port.name, _TYPES[port.type], None) for port in found)
    return onnx.shape_inference.infer_shapes(typed)  # for the subgraphs that read them


def _is_typed(port: onnx.ValueInfoProto) -> bool:
    return bool(port.type.tensor_type.elem_type or port.type.WhichOneof("value") not in (None, "tensor_type"))
