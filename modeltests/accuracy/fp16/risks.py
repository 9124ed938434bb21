"""Find the nodes of an FP32 model whose values or weights would overflow or vanish in FP16."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx

from modeltests.accuracy.calibration.formats import FP16_MAX, MOVES
from modeltests.accuracy.nodes.walk import Walk
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.common.nodes import SHAPES
from modeltests.results.records import KeptNode
from modeltests.worker.fp16 import stays_in_fp32
from modeltests.worker.graphs import Graph, Values

LIMIT = FP16_MAX / 4  # the headroom is for a kernel's partial sums, and for inputs that were not seen
_TINY = 2.0**-14  # below this FP16 loses a bit with each halving, and it has none left at 2**-25
_FILL = -65000.0  # a mask's fill is no higher
_TABLE = 64  # a weight of more elements holds what was learned, and no factors or sizes
_MAGNIFIES = {"Div": 1, "Reciprocal": 0, "Log": 0, "Sqrt": 0}  # the input whose tiniest elements matter most
_GATHERS_TERMS = ("Add", "Sum", "Cast", "Clip", "Max", "Expand", "ReduceMean", "ReduceSum", "Sqrt")
_HAS_A_BIAS = re.compile("Conv|Gemm|Norm|Attention|LSTM|GRU|RNN")  # among its inputs from the third on
_INTEGERS = {number for name, number in onnx.TensorProto.DataType.items() if "INT" in name}


def at_risk(graph: Graph, samples: Iterable[Values]) -> dict[str, KeptNode]:
    """Name the nodes that must stay in FP32 for these inputs, by their first outputs and in the graph's order.

    The graph must have been given the types of its tensors. It is run a stretch at a time, in bounded memory.
    """
    sizes = _Sizes(graph)
    for inputs in samples:
        sizes.measure(inputs)
    tensors = sizes.vanishing() | sizes.harmful_fills()
    tensors |= {name: f"'{name}' reaches {size:.3g}" for name, size in sizes.largest.items() if size > LIMIT}
    own, found = _index_arithmetic(graph) | sizes.inside, {}
    for index, node in enumerate(graph.nodes):
        reason = next((tensors[name] for name in (*node.output, *node.input) if name in tensors), own.get(index))
        if reason and node.op_type not in (*SHAPES, "Constant") and not stays_in_fp32(node):
            found[next(filter(None, node.output))] = KeptNode(graph.label(index), node.op_type, reason)
    return found


class _Sizes:
    """How large and how small each FP32 tensor gets."""

    def __init__(self, graph: Graph) -> None:
        no_arena = {"enable_cpu_mem_arena": "0"}  # or each open stretch would hold on to the memory of its tensors
        cpu = SessionRequest(
            graph.path, TARGETS["cpu"], graph.folder, optimisation="disable", session_settings=no_arena
        )
        self._graph, self._walk = graph, Walk(graph, cpu, reuse=True)
        graph.vary(graph.maker)  # so that the constants are seen too
        self._readers = defaultdict[str, list[tuple[onnx.NodeProto, int]]](list)
        for node in graph.nodes:
            for position, name in enumerate(() if node.op_type in SHAPES else node.input):
                self._readers[name].append((node, position))
        self.largest: dict[str, float] = {}  # of the finite magnitudes, fills aside
        self.inside: dict[int, str] = {}  # the nodes that would overflow on the way to their outputs
        self._with_tiny, self._filled, self._unmasked = set[str](), set[str](), set[str]()
        for name in graph.weights & self._readers.keys():
            if graph.type_of(name) == onnx.TensorProto.FLOAT:
                self._note(name, graph.weight(name))

    def measure(self, inputs: Values) -> None:
        """Take in the tensors of one run."""
        for name, value in inputs.items():
            self._note(name, value)
        for _, known, made in self._walk.stretches(inputs):
            for name, value in made.items():
                self._note(name, value)
            values = {**known, **made}
            for index in {self._graph.maker[name] for name in made}:
                node = self._graph.nodes[index]
                if (size := self._largest_inside(node, values)) > LIMIT:
                    self.inside[index] = f"a value inside it may reach {size:.3g}"
                if self._needs_exact_fills(node, values):
                    self._unmasked.update(node.input)

    def _note(self, name: str, value: Any) -> None:
        if not _is_fp32(value):
            return
        size = np.abs(value)
        if not (largest := float(size.max())) <= LIMIT:
            if (fills := (value <= _FILL) & np.isfinite(value)).any():
                self._filled.add(name)
            largest = float(size[np.isfinite(size) & ~fills].max(initial=0))
        self.largest[name] = max(largest, self.largest.get(name, 0.0))
        if name not in self._graph.weights and ((size < _TINY) & (size > 0)).any():
            self._with_tiny.add(name)

    def _largest_inside(self, node: onnx.NodeProto, values: Values) -> float:
        """Estimate the largest value that a fused operator may hold in the type of its inputs."""
        operator = node.op_type
        if "Attention" in operator:  # a query times a key, which may be packed in one input
            sizes = [self.largest[name] for name in node.input[:2] if name in self.largest] or [0.0]
            return sizes[0] * sizes[-1]
        sums = operator in ("ReduceL2", "LpNormalization")
        if not (sums or re.search("LayerNorm|RMSNorm", operator)):
            return 0.0
        terms = [values[name] for name in node.input[: 1 + operator.startswith("Skip")] if _is_fp32(values.get(name))]
        squares = np.atleast_1d(np.square(sum(terms), dtype=np.float64))
        return float((squares.sum(-1) if sums else squares.mean(-1)).max())

    def _needs_exact_fills(self, node: onnx.NodeProto, values: Values) -> bool:
        """Say whether a node uses the fills that it reads as more than a mask."""
        if self._filled.isdisjoint(node.input):
            return False
        if node.op_type == "Softmax":  # a row that is all masked could become NaN
            axis = next((each.i for each in node.attribute if each.name == "axis"), -1)
            return node.input[0] not in values or bool((values[node.input[0]] <= _FILL).all(axis).any())
        if node.op_type == "Mul":
            return not any(np.isin(values[name], (0, 1)).all() for name in node.input if name in values)
        return node.op_type not in (*MOVES, "Add", "Cast") or node.op_type in ("Abs", "Neg")

    def harmful_fills(self) -> dict[str, str]:
        """Name the tensors whose fills may not be clamped to FP16's lowest value, or turn infinite."""
        graph, harmful = self._graph, self._filled & self._unmasked
        clamped = self._filled & graph.weights  # the conversion clamps these, and moving them leaves them finite
        for node in graph.nodes:
            taken, made = self._filled.intersection(node.input), self._filled.intersection(node.output)
            if node.op_type in ("Constant", "ConstantOfShape"):
                clamped |= made
            elif not taken:  # it computes them, so they are no fills
                harmful |= made
            elif taken <= clamped and node.op_type != "Add" and not stays_in_fp32(node):
                clamped |= made
            elif node.op_type == "Mul":  # infinity times 0 is NaN
                harmful |= taken
        harmful |= self._filled.intersection(graph.outputs) - clamped
        harmful |= {name for name in self._filled if self.largest[name] > LIMIT}
        for node in (*reversed(graph.nodes), *graph.nodes):  # back to where they come from, and on to where they go
            if not harmful.isdisjoint(ports := (*node.input, *node.output)):
                harmful |= self._filled.intersection(ports)
        return {name: f"'{name}' falls below -65,504, where clamping it would change the answer" for name in harmful}

    def vanishing(self) -> dict[str, str]:
        """Name the tensors that are tiny as a whole, or whose tiny elements are divided by or the like."""
        tiny = {name for name, size in self.largest.items() if 0 < size < _TINY}
        found = {
            name: f"'{name}' is at most {self.largest[name]:.3g}"
            for name in tiny
            if name in self._graph.outputs or not all(self._swamps(*each, tiny) for each in self._readers[name])
        }
        magnified = set[str]()
        for node in reversed(self._graph.nodes):
            if node.op_type in _MAGNIFIES:
                magnified |= self._with_tiny & {node.input[_MAGNIFIES[node.op_type]]}
            if node.op_type in _GATHERS_TERMS and node.output[0] in magnified:
                magnified |= self._with_tiny.intersection(node.input)
        return {name: f"'{name}' has values that would vanish, and they matter" for name in magnified} | found

    @staticmethod
    def _swamps(node: onnx.NodeProto, position: int, tiny: set[str]) -> bool:
        """Say whether a node only adds an input to larger values, as it does an epsilon or a bias."""
        adds = node.op_type in ("Add", "Sub") or (position > 1 and _HAS_A_BIAS.search(node.op_type))
        return bool(adds) and tiny.isdisjoint(node.output)


def _index_arithmetic(graph: Graph) -> dict[int, str]:
    """Find the nodes that compute an index or a size in floats, from integers alone. Rounding would move it by one."""
    names = (*graph.inputs, *graph.weights, *graph.maker)
    floats = {name for name in names if graph.type_of(name) == onnx.TensorProto.FLOAT}
    data = floats & {*graph.inputs, *(name for name in graph.weights if math.prod(graph.dims_of(name)) > _TABLE)}
    for node in graph.nodes:
        if not data.isdisjoint(node.input):
            data |= floats.intersection(node.output)
    wanted, found = set[str](), {}
    for index, node in reversed(list(enumerate(graph.nodes))):
        taken = floats.intersection(node.input[1:] if node.op_type in ("Resize", "Upsample") else node.input)
        counts = node.op_type in ("Cast", "CastLike") and graph.type_of(node.output[0]) in _INTEGERS
        if (counts and taken and data.isdisjoint(taken)) or not wanted.isdisjoint(node.output):
            found[index] = "it computes an index or a size"
        if index in found or node.op_type in ("Resize", "Upsample", "Range"):
            wanted |= taken - data
    return found


def _is_fp32(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float32 and bool(value.size)
