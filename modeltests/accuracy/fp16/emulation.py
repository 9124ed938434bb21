"""Make the CPU provider round and overflow as FP16 hardware does. Left to itself, it computes FP16 nodes in FP32."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from modeltests.accuracy.calibration.formats import FP16_MAX
from modeltests.accuracy.calibration.rewrite import Rewrite
from modeltests.accuracy.fp16.fused_norms import inside_norms
from modeltests.accuracy.fp16.share import has_fp16
from modeltests.accuracy.nodes.walk import Walk
from modeltests.common.nodes import with_inner
from modeltests.results.calibration import Arithmetic
from modeltests.worker.graphs import Graph, Values

_WIDE = "::wide"  # after the name of a graph's output, for its value before it is rounded


def emulate(source: Path, folder: Path) -> Path | None:
    """Write into a new folder a model that has the same ports and true FP16, or return None if there is no FP16."""
    graph = Graph(source, folder, inline=True)
    return _write(graph)[0] if has_fp16(graph.find_types().typed()) else None


def first_overflow(source: Path, folder: Path, inputs: Values) -> str:
    """Describe the first node whose output FP16 cannot hold on these inputs, if there is one. The folder must be new.

    A mask's fill that turns infinite counts only if a NaN follows.
    """
    graph = Graph(source, folder, inline=True).find_types()
    path, narrow = _write(graph)
    emulated, masked = Graph(path, folder / "emulated").find_types(), ""
    emulated.vary(emulated.maker)
    for _, known, made in Walk(emulated).stretches(inputs):
        for own, value in made.items():
            name = own.removesuffix(_WIDE)
            if name not in narrow or not isinstance(value, np.ndarray) or not value.size:
                continue
            if masked and np.isnan(value).any():
                return masked
            if (size := np.abs(value[np.isfinite(value)]).max(initial=0)) < FP16_MAX + 16:
                continue
            index = graph.maker[name]
            found = f"'{graph.label(index)}' ({graph.nodes[index].op_type}) reaches {size:.3g}, past FP16's 65,504"
            taken = (made.get(each, known.get(each)) for each in emulated.nodes[emulated.maker[own]].input)
            if value.max() > FP16_MAX or not any(map(_has_fill, taken)):
                return found
            masked = masked or found
    return ""


def _has_fill(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and bool((value <= -0.9 * FP16_MAX).any())


def _write(graph: Graph) -> tuple[Path, set[str]]:
    """Write the emulation beside a graph's weights. Return it with the names of the nodes' outputs that it rounds."""
    model = graph.typed()
    fused = inside_norms(graph, model)
    for port in model.graph.value_info:
        if port.name in fused and port.type.tensor_type.elem_type == TensorProto.FLOAT16:
            port.type.tensor_type.elem_type = TensorProto.FLOAT
    ports = [onnx.ValueInfoProto.FromString(port.SerializeToString()) for port in model.graph.output]
    rewrite = Rewrite(model, Arithmetic(), overflow=True, as_hardware=True)
    # They stay inputs too, so that no optimiser takes them for constants and folds the rounding away.
    model.graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in rewrite.rounders.draw(0).items())
    _restore_outputs(model.graph, ports)
    (path := graph.folder / "emulated.onnx").write_bytes(model.SerializeToString())
    return path, {name for name in graph.maker if graph.type_of(name) == TensorProto.FLOAT16} - fused


def _restore_outputs(graph: onnx.GraphProto, ports: list[onnx.ValueInfoProto]) -> None:
    """Give the outputs of a rewritten graph the names and the types that they had."""
    pairs = [(own, port) for own, port in zip(graph.output, ports, strict=True) if own.name != port.name]
    given = {each.name for each in (*graph.input, *graph.initializer)}
    renamed = {port.name: port.name + _WIDE for _, port in pairs if port.name not in given}
    for node in with_inner(graph.node):
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
    for own, port in pairs:
        if port.name in renamed:
            graph.node.append(helper.make_node("Cast", [own.name], [port.name], to=port.type.tensor_type.elem_type))
        own.CopyFrom(port)
