"""Describe a model in ORT format, the flatbuffer that ONNX Runtime saves an optimised model as.

The numbers of the fields are those of ONNX Runtime's schema, `ort.fbs`.
"""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modeltests.suites.flatbuffer import Table

if TYPE_CHECKING:
    import onnx

SUFFIX = ".ort"
_IDENTIFIER = b"ORTM"
_MODEL = 1  # in the root
_IR_VERSION, _OPSETS, _GRAPH, _METADATA = 0, 1, 7, 9  # in a model
_INITIALIZERS, _VALUES, _NODES, _INPUTS, _OUTPUTS, _SPARSE = 0, 1, 2, 5, 6, 7  # in a graph
_SMALL_TENSOR_BYTES = 1 << 10


def is_ort(path: Path) -> bool:
    """Say whether a model is in ORT format. ONNX Runtime goes by the suffix too."""
    return path.suffix.lower() == SUFFIX


def opset(path: Path) -> int | None:
    """Find a model's default opset. Raises OSError or ValueError, as the other functions do."""
    with _opened(path) as model:
        return next((each.number(1, "q") for each in model.tables(_OPSETS) if each.text(0) in ("", "ai.onnx")), None)


def port_names(path: Path) -> tuple[set[str], set[str]]:
    """Find the names of the inputs that are no weights, and those of the outputs."""
    with _opened(path) as model:
        graph = model.required(_GRAPH)
        inputs, outputs = ({name.decode() for name in graph.strings(field)} for field in (_INPUTS, _OUTPUTS))
        return inputs - {tensor.text(0) for tensor in graph.tables(_INITIALIZERS)}, outputs


def describe(path: Path) -> "onnx.ModelProto":
    """Give the graph as ONNX, less the elements of large tensors. It shows what the model takes, and cannot be run."""
    import onnx  # slow to import, and most planning does without it

    with _opened(path) as model:
        described = onnx.ModelProto(ir_version=model.number(_IR_VERSION, "q"))
        for each in model.tables(_OPSETS):
            described.opset_import.add(domain=each.text(0), version=each.number(1, "q"))
        for each in model.tables(_METADATA):
            described.metadata_props.add(key=each.text(0), value=each.text(1))
        _fill_graph(described.graph, model.required(_GRAPH))
        return described


@contextmanager
def _opened(path: Path) -> Iterator[Table]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as buffer:
        if buffer[4:8] != _IDENTIFIER:
            raise ValueError("it lacks the format's mark")
        yield Table.root(buffer).required(_MODEL)


def _fill_graph(graph: Any, stored: Table) -> None:
    types = {value.text(0): value.table(2) for value in stored.tables(_VALUES)}
    for ports, field in ((graph.input, _INPUTS), (graph.output, _OUTPUTS)):
        for name in map(bytes.decode, stored.strings(field)):
            _fill_type(ports.add(name=name).type, types.get(name))
    for tensor in stored.tables(_INITIALIZERS):
        _fill_tensor(graph.initializer.add(), tensor)
    for sparse in stored.tables(_SPARSE):
        graph.sparse_initializer.add().values.name = sparse.required(0).text(0)
    for node in _in_order(list(stored.tables(_NODES))):
        made = graph.node.add(name=node.text(0), domain=node.text(2), op_type=node.text(5))
        made.input.extend(map(bytes.decode, node.strings(8)))
        made.output.extend(map(bytes.decode, node.strings(9)))
        for attribute in node.tables(10):
            _fill_attribute(made.attribute.add(name=attribute.text(0)), attribute)


def _in_order(nodes: list[Table]) -> list[Table]:
    """Put each node after those that it reads from. The file has those that an optimiser made at its end."""
    from graphlib import TopologicalSorter

    maker = {name: index for index, node in enumerate(nodes) for name in node.strings(9) if name}
    read = ((*node.strings(8), *node.strings(12)) for node in nodes)  # the second are its subgraphs' inputs
    before = {index: {maker[name] for name in names if name in maker} for index, names in enumerate(read)}
    return [nodes[index] for index in TopologicalSorter(before).static_order()]


def _fill_type(declared: Any, stored: Table | None) -> None:
    if not stored or not (inner := stored.table(2)):
        return
    kind = stored.number(1, "B")
    if kind == 2:
        _fill_type(declared.sequence_type.elem_type, inner.table(0))
    elif kind == 3:
        declared.map_type.key_type = inner.number(0, "i")
        _fill_type(declared.map_type.value_type, inner.table(1))
    else:
        declared.tensor_type.elem_type = inner.number(0, "i")
        if shape := inner.table(1):
            declared.tensor_type.shape.SetInParent()  # or a scalar would have no rank
            for size in (dimension.table(0) for dimension in shape.tables(0)):
                _fill_dimension(declared.tensor_type.shape.dim.add(), size)


def _fill_dimension(dimension: Any, stored: Table | None) -> None:
    if stored and stored.number(0, "b") == 1:
        dimension.dim_value = stored.number(1, "q")
    elif stored and stored.text(2):
        dimension.dim_param = stored.text(2)


def _fill_tensor(tensor: Any, stored: Table) -> None:
    tensor.name, tensor.data_type = stored.text(0), stored.number(3, "i")
    tensor.dims.extend(stored.numbers(2, "q"))
    if 0 < stored.size(4) <= _SMALL_TENSOR_BYTES:
        tensor.raw_data = stored.data(4)


def _fill_attribute(attribute: Any, stored: Table) -> None:
    attribute.type = kind = stored.number(2, "i")  # numbered as in ONNX
    if kind == attribute.FLOAT:
        attribute.f = stored.number(3, "f")
    elif kind == attribute.INT:
        attribute.i = stored.number(4, "q")
    elif kind == attribute.STRING:
        attribute.s = stored.data(5)
    elif kind == attribute.TENSOR:
        _fill_tensor(attribute.t, stored.required(6))
    elif kind == attribute.GRAPH:
        _fill_graph(attribute.g, stored.required(7))
    attribute.floats.extend(stored.numbers(8, "f"))
    attribute.ints.extend(stored.numbers(9, "q"))
    attribute.strings.extend(stored.strings(10))
