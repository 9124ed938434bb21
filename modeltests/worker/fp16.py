"""Convert a model to FP16. Its inputs and outputs stay FP32, so its test data still fits."""

from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from modeltests.common.nodes import CONTROL_FLOW, SHAPES, reads
from modeltests.worker.graphs import Graph

_FP32, _FP16 = TensorProto.FLOAT, TensorProto.FLOAT16
_BUILT_IN = ("", "ai.onnx", "com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc")  # domains
_LACK_FP16 = """BitCast Celu CumSum Max MelWeightMatrix Min NonMaxSuppression Range RoiAlign TopK Upsample
    QuantizeLinear DequantizeLinear DynamicQuantizeLinear DynamicQuantizeMatMul DynamicQuantizeLSTM MatMulIntegerToFloat
    QAttention QEmbedLayerNormalization QGemm SplitToSequence ConcatFromSequence""".split()  # noqa: SIM905
_FP32_INPUTS = {"Resize": (1, 2), "GroupNorm": (1, 2), "SkipGroupNorm": (1, 2)}  # whatever the type of the first
_WITH_STATISTICS = "LayerNormalization"  # ends the names of those whose second and third outputs are always FP32
_LEAST, _MOST = 2.0**-24, 65504.0


def stays_in_fp32(node: onnx.NodeProto) -> bool:
    """Say whether a node is left as it is whatever its values, since it may have no kernel for FP16."""
    from modeltests.backends.ort import custom_ops  # loads ONNX Runtime, which trt-native does without

    if node.domain == "ai.onnx.ml" or (node.domain not in _BUILT_IN and custom_ops.libraries()):
        return True
    if node.op_type.startswith(("QLinear", "Sequence", "Optional", "Random")):
        return True
    return node.op_type in (*_LACK_FP16, *CONTROL_FLOW) or any(each.name == "dtype" for each in node.attribute)


def open_graph(source: Path, folder: Path) -> Graph:
    """Copy a model into a folder, with the types of its tensors as far as they can be found."""
    return Graph(source, folder / "graph", inline=True).guess_types()


def convert(source: Path, destination: Path, kept: Collection[str] = ()) -> None:
    """Convert a model's file, as `write_in_fp16` does a graph."""
    with TemporaryDirectory(dir=destination.parent) as folder:
        write_in_fp16(open_graph(source, Path(folder)), destination, kept)


def write_in_fp16(graph: Graph, destination: Path, kept: Collection[str]) -> onnx.ModelProto:
    """Convert all but the nodes that make the tensors of `kept`. Return the model that was written."""
    model, spared = graph.typed(), set(kept)
    onnx.load_external_data_for_model(model, str(graph.folder))
    converter = _Converter(graph, model.graph)
    for node in model.graph.node:
        converter.add(node, lowered=spared.isdisjoint(node.output) and not stays_in_fp32(node))
    converter.finish()
    model.ir_version = max(model.ir_version, 4)
    onnx.save(model, str(destination), save_as_external_data=True, location=f"{destination.stem}-weights.bin")
    return model


class _Converter:
    """Gives each node its FP32 tensors in the type that it computes in. A tensor is cast only where types meet."""

    def __init__(self, graph: Graph, body: onnx.GraphProto) -> None:
        self._graph, self._body = graph, body
        self._nodes: list[onnx.NodeProto] = []
        self._constants = {tensor.name: tensor for tensor in body.initializer}
        self._forms: dict[str, dict[int, str]] = {}  # of each FP32 tensor, its name in each type that it has so far
        self._ports = {port.name: port for port in (*body.input, *body.value_info, *body.output)}
        captured = {name for node in graph.nodes if node.op_type in CONTROL_FLOW for name in reads(node)}
        self._needed_in_fp32 = {*graph.outputs, *captured}  # under their own names

    def add(self, original: onnx.NodeProto, *, lowered: bool) -> None:
        """Take the next node."""
        node, type_of = onnx.NodeProto.FromString(original.SerializeToString()), self._graph.type_of
        if node.op_type == "Constant" and type_of(node.output[0]) == _FP32:
            value = helper.get_attribute_value(node.attribute[0])
            if not isinstance(value, onnx.SparseTensorProto):
                tensor = value if isinstance(value, TensorProto) else numpy_helper.from_array(np.array(value, "f"))
                self._constants[node.output[0]] = tensor
        if lowered and all(type_of(name) not in (0, _FP32) for name in node.input if name):
            lowered = node.op_type in ("Cast", "ConstantOfShape")  # no input decides the type of its output
        for position, name in enumerate(node.input):
            if type_of(name) == _FP32 and node.op_type not in SHAPES:
                narrow = lowered and position not in _FP32_INPUTS.get(node.op_type, ())
                node.input[position] = self._in_type(name, _FP16 if narrow else _FP32)
        self._nodes.append(node)
        for position, name in enumerate(original.output):
            if lowered and type_of(name) == _FP32 and not (position in (1, 2) and _WITH_STATISTICS in node.op_type):
                self._lower_output(node, position)

    def _lower_output(self, node: onnx.NodeProto, position: int) -> None:
        name = node.output[position]
        if node.op_type == "Cast":
            next(each for each in node.attribute if each.name == "to").i = _FP16
        if node.op_type == "ConstantOfShape":
            value = node.attribute.pop().t if node.attribute else numpy_helper.from_array(np.zeros(1, np.float32))
            node.attribute.append(helper.make_attribute("value", _clamped(value, "")))
        if name in self._needed_in_fp32:
            node.output[position] = self._declare(name, _FP16)
            self._nodes.append(helper.make_node("Cast", [node.output[position]], [name], f"{name}_cast", to=_FP32))
            self._forms[name] = {_FP16: node.output[position], _FP32: name}
        else:
            self._ports[name].type.tensor_type.elem_type = _FP16
            self._forms[name] = {_FP16: name}

    def _in_type(self, name: str, kind: int) -> str:
        forms = self._forms.setdefault(name, {_FP32: name})
        if kind not in forms:
            forms[kind] = new = self._declare(name, kind)
            if name in self._constants:
                self._body.initializer.append(_clamped(self._constants[name], new))
            else:
                self._nodes.append(helper.make_node("Cast", [name], [new], f"{new}_cast", to=kind))
        return forms[kind]

    def _declare(self, name: str, kind: int) -> str:
        """Name a tensor's copy in another type, and give it the same shape."""
        new = f"{name}::{'fp16' if kind == _FP16 else 'fp32'}"
        if name in self._ports:
            self._body.value_info.append(onnx.ValueInfoProto(name=new, type=self._ports[name].type))
            self._body.value_info[-1].type.tensor_type.elem_type = kind
        return new

    def finish(self) -> None:
        """Put the new nodes into the graph, where an FP16 constant takes the place of an FP32 one that is not read."""
        body = self._body
        unread = self._constants.keys() - {*self._graph.outputs, *(name for n in self._nodes for name in reads(n))}
        for entries, gone in ((body.initializer, unread), (body.value_info, unread), (body.input, self._graph.weights)):
            for index in reversed(range(len(entries))):
                if entries[index].name in gone:
                    del entries[index]
        freed = {self._forms[name][_FP16]: name for name in unread if _FP16 in self._forms.get(name, ())}
        for entry in (*body.initializer, *body.value_info):
            entry.name = freed.get(entry.name, entry.name)
        for node in self._nodes:
            node.input[:] = [freed.get(name, name) for name in node.input]
        del body.node[:]
        body.node.extend(node for node in self._nodes if unread.isdisjoint(node.output))


def _clamped(constant: TensorProto, name: str) -> TensorProto:
    """Round a constant to FP16 so that no finite value becomes infinite, and no other than zero becomes zero."""
    values = numpy_helper.to_array(constant)
    inside = np.copysign(np.abs(values).clip(_LEAST, _MOST), values)
    return numpy_helper.from_array(np.where(np.isfinite(values) & (values != 0), inside, values).astype("e"), name)
