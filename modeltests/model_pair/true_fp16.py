"""Judge an FP16 model in FP16, where its target would compute it in FP32 and so hide every overflow."""

import shutil
from dataclasses import replace
from pathlib import Path

from onnx import TensorProto

from modeltests.accuracy.fp16.emulation import emulate
from modeltests.backends.registry import provider_of
from modeltests.backends.session import SessionRequest
from modeltests.common.nodes import with_inner
from modeltests.suites import model_file


def uses_fp16(path: Path) -> bool:
    """Say whether anything in a model is FP16, without reading its weights."""
    model = model_file.load(path, weights=False)
    nodes = list(with_inner([*model.graph.node, *(node for each in model.functions for node in each.node)]))
    attributes = [attribute for node in nodes for attribute in node.attribute]
    graphs = [model.graph, *(each.g for each in attributes)]
    types = {port.type.tensor_type.elem_type for graph in graphs for port in (*graph.input, *graph.output)}
    types |= {tensor.data_type for graph in graphs for tensor in graph.initializer}
    types |= {each.i if each.name in ("to", "dtype") else each.t.data_type for each in attributes}
    return TensorProto.FLOAT16 in types


def emulation_of(request: SessionRequest, folder: Path) -> SessionRequest | None:
    """Write an emulation in the place of `folder` and describe its session, or return None if none is needed."""
    if not (provider_of(request.target).widens_fp16 and uses_fp16(request.model)):
        return None
    shutil.rmtree(folder, ignore_errors=True)
    model = emulate(request.model, folder)
    return replace(request, model=model) if model else None
