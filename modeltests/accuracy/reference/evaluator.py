"""Compute nodes with `onnx.reference`, which shares no code with the runtime under test."""

import signal
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import onnx
from onnx import helper

from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.reference.average_pool import average_with_ceil
from modeltests.accuracy.reference.definitions import NoOpinion
from modeltests.accuracy.reference.known_faults import known_fault
from modeltests.worker.graphs import Graph, is_random

_NODE_S = 2.0  # it is plain numpy, and some operators loop over every element
_MOST_ELEMENTS = 1 << 22  # in a result; a convolution needs many times that in memory
_KEPT_BYTES = 1 << 20  # a larger constant is computed again for each reader


class TooSlow(BaseException):
    """Time has run out. It is no Exception, so that the evaluator's own handlers let it through."""


def evaluate_node(graph: Graph, node: onnx.NodeProto, values: Values) -> dict[str, Any]:
    """Compute a node's outputs from the values of all that it reads, with FP16 widened. Raises NoOpinion."""
    from onnx.reference import ReferenceEvaluator  # slow to import

    fed = {name: _widened(value) for name, value in values.items()}
    opset = graph.opsets.get("" if node.domain == "ai.onnx" else node.domain, 1)
    if is_random(node):
        raise NoOpinion(f"{node.op_type} is random")
    if node.input and (pooled := average_with_ceil(node, fed.get(node.input[0]))) is not None:
        return {node.output[0]: pooled}
    if fault := known_fault(node, opset, [fed.get(name) for name in node.input]):
        raise NoOpinion(f"onnx.reference is not trusted with {node.op_type}: {fault}")
    names = list(filter(None, node.output))
    alone = helper.make_graph(
        [node], "node", list(map(_port, fed, fed.values())), [_port(name, None) for name in names]
    )
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            outputs = ReferenceEvaluator(alone, opsets=graph.opsets).run(None, fed)
            return {
                name: np.asarray(each) if np.isscalar(each) else each for name, each in zip(names, outputs, strict=True)
            }
    except Exception as error:
        raise NoOpinion(f"onnx.reference cannot compute {node.op_type}: {str(error)[:200]}") from None


def evaluate_model(graph: Graph, inputs: Values) -> list[Any]:
    """Compute a whole model's outputs. Raises NoOpinion."""
    values = dict(inputs)
    for node in graph.nodes:
        values |= evaluate_node(graph, node, {name: _value(graph, values, name) for name in graph.read_by(node)})
    return [graph.as_declared(name, _value(graph, values, name)) for name in graph.outputs]


def evaluate_in_time(graph: Graph, inputs: Values, seconds: float) -> Values | None:
    """Compute a whole model's outputs, if the evaluator can be trusted with it and is quick enough."""
    import onnx.reference  # noqa: F401 (now, so that no time limit cuts the import short)

    with suppress(NoOpinion, TooSlow), time_limit(seconds):
        return dict(zip(graph.outputs, evaluate_model(graph, inputs), strict=True))
    return None


def _value(graph: Graph, values: Values, name: str) -> Any:
    return values[name] if name in values else graph.weight(name)


class SecondOpinion:
    """The evaluator's outputs for single nodes, for as long as there is time."""

    def __init__(self, graph: Graph) -> None:
        import onnx.reference  # noqa: F401 (now, so that no time limit cuts the import short)

        self._graph, self._constants, self._too_slow = graph, dict[str, Any](), set[str]()
        self.allow(0)

    def allow(self, seconds: float) -> None:
        """Start a new allowance of time. No operator may take over a third of it, so that the others get a turn."""
        self._seconds, self._spent = seconds, Counter[str]()

    def of(self, index: int, live: Values) -> Values:
        """Give a node's outputs for the target's tensors in `live`, or none if there is no opinion to be had."""
        node, started = self._graph.nodes[index], time.monotonic()
        if self._spent.total() >= 1000 * self._seconds or self._spent[node.op_type] > 1000 * self._seconds / 3:
            return {}
        if node.op_type in self._too_slow or any(
            np.size(live.get(name, 0)) > _MOST_ELEMENTS for name in _arrays(node, live)
        ):
            return {}
        try:
            with time_limit(_NODE_S), suppress(NoOpinion):
                return self._evaluated(node, live)
        except TooSlow:
            self._too_slow.add(node.op_type)
        finally:
            self._spent[node.op_type] += round(1000 * (time.monotonic() - started))
        return {}

    def _evaluated(self, node: onnx.NodeProto, live: Values) -> Values:
        values = {name: live[name] if name in live else self._constant(name) for name in self._graph.read_by(node)}
        if any(np.isnan(values[name]).any() for name in _arrays(node, live) if values[name].dtype.kind == "f"):
            raise NoOpinion("most operators leave open what becomes of NaN")
        return evaluate_node(self._graph, node, values)

    def _constant(self, name: str) -> Any:
        if name in self._constants:
            return self._constants[name]
        if name in self._graph.varying:
            raise NoOpinion("the target's value is not at hand")
        maker = self._graph.maker.get(name)
        value = self._graph.weight(name) if maker is None else self._evaluated(self._graph.nodes[maker], {})[name]
        if getattr(value, "nbytes", 0) <= _KEPT_BYTES:
            self._constants[name] = value
        return value


def _arrays(node: onnx.NodeProto, live: Values) -> list[str]:
    return [name for name in node.input if isinstance(live.get(name), np.ndarray)]


def _widened(value: Any) -> Any:
    return value.astype(np.float32) if isinstance(value, np.ndarray) and value.dtype == np.float16 else value


def _port(name: str, value: Any) -> onnx.ValueInfoProto:
    if not isinstance(value, np.ndarray):
        return onnx.ValueInfoProto(name=name)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise TooSlow in the block after this long. Only the main thread may use it."""

    def stop(*_: object) -> None:
        raise TooSlow

    before = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
