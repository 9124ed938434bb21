"""Compute a model node by node, with code that the runtime under test does not share.

A node is computed by our definition, or else by `onnx.reference`. One that neither can compute runs alone on the CPU
provider, and is not covered.
"""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner

from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.reference.budget import Budget
from modeltests.accuracy.reference.control_flow import CONTROL_FLOW
from modeltests.accuracy.reference.definitions import NoOpinion, by_definition, is_defined
from modeltests.accuracy.reference.known_faults import is_misread
from modeltests.accuracy.reference.onnx_reference import OnnxReference, port_for
from modeltests.accuracy.reference.weights import read_weight, with_weights
from modeltests.common.errors import CaseError
from modeltests.common.nodes import in_order, reads
from modeltests.results.records import Covered
from modeltests.suites import model_file
from modeltests.suites.compiled import require_plain
from modeltests.suites.data.values import dtype_of
from modeltests.worker.graphs import is_random
from modeltests.worker.parts import open_on_cpu
from modeltests.worker.tasks import BUDGET_S

_NODE_S = 5.0  # for onnx.reference, some of whose operators loop over every element


class NoAnswer(CaseError):
    """The evaluator cannot go on, even with the CPU provider's help."""


class Step:
    """A node that is ready to be computed."""

    def __init__(self, node: onnx.NodeProto, model: Path) -> None:
        if node.domain == "ai.onnx":
            node.domain = ""
        self.node, self.reads = node, list(reads(node))
        followed = node.attribute if node.op_type in CONTROL_FLOW and not node.domain else ()
        self.bodies = {each.name: _Body(each.g, model) for each in followed if each.HasField("g")}


class _Body:
    """A graph whose nodes are in order. Its weights, and the values of its Constant nodes, are not read yet."""

    def __init__(self, graph: onnx.GraphProto, model: Path) -> None:
        self.inputs, self.outputs = [port.name for port in graph.input], list(graph.output)
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.steps: list[Step] = []
        for node in in_order(graph.node, model):
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self.weights[node.output[0]] = node.attribute[0].t
            else:
                self.steps.append(Step(node, model))
        self.last_reader: dict[str, Step | None] = {name: step for step in self.steps for name in step.reads}
        self.last_reader |= {port.name: None for port in self.outputs}


class Evaluator:
    """A model that is ready to be computed. It counts the nodes that it ran, over all its runs."""

    def __init__(self, path: Path, scratch: Path, seconds: float = BUDGET_S) -> None:
        require_plain(path, "computed independently")
        model = model_file.load_in_place(path)
        self._model = inliner.inline_local_functions(model) if model.functions else model
        self._folder, self._scratch, self._main = path.parent, scratch, _Body(self._model.graph, path)
        self._opsets = {
            "" if each.domain == "ai.onnx" else each.domain: each.version for each in self._model.opset_import
        }
        self._onnx_reference = OnnxReference(self._opsets)
        self._is_misread = is_misread(self._model.graph)
        self.budget = Budget(seconds)
        self._ran, self._covered, self._left = set[Step](), set[Step](), dict[str, str]()

    @property
    def covered(self) -> Covered:
        """How many of the nodes that ran were computed independently."""
        return Covered(len(self._covered), len(self._ran), dict(self._left))

    def run(self, inputs: Values) -> dict[str, Any]:
        """Compute the model's outputs. Raises NoAnswer, and the run then covers nothing."""
        before = set(self._covered)
        try:
            outputs = self._run(self._main, {**self._main.weights, **inputs})
        except Exception as error:
            self._covered = before
            raise NoAnswer(_briefly(error)) from error
        return {port.name: value for port, value in zip(self._main.outputs, outputs, strict=True)}

    def weight(self, name: str) -> Any:
        """Read one of the model's weights."""
        return self._value(self._main.weights, name)

    def readings(self, step: Step, scope: Values) -> list[list[Any]]:
        """Compute a node's outputs independently, under each reading of its specification. Raises NoOpinion."""
        if self._is_misread:
            raise NoAnswer(f"bfloat16, float8 and 4-bit tensors need onnx 1.19, and this is {onnx.__version__}")
        node = step.node
        inputs = [self._value(scope, name) if name else None for name in node.input]
        if is_random(node) and (node.op_type != "Dropout" or inputs[2]):
            raise NoAnswer(f"its {node.op_type} is random")
        try:
            if step.bodies:
                return [self._follow(step, inputs, scope)]
            node = with_weights(node, self._folder)
            if is_defined(node):
                with self.budget.spending(node.op_type, math.inf):
                    return by_definition(node, self._opsets.get(node.domain, 1), inputs)
            OnnxReference.load()
            with self.budget.spending(node.op_type, _NODE_S):
                return [self._onnx_reference.compute(node, inputs)]
        except (NoOpinion, NoAnswer):
            raise
        except Exception as error:
            raise NoOpinion(f"it could not be computed: {_briefly(error)}") from error

    def outputs_of(self, step: Step, scope: Values) -> list[Any]:
        """Compute a node's outputs, on the CPU provider if need be."""
        self._ran.add(step)
        try:
            outputs = self.readings(step, scope)[0]
        except NoOpinion as reason:
            self._left.setdefault(step.node.op_type, str(reason))
            return self._on_the_cpu(step, scope)
        self._covered.add(step)
        return outputs

    def _run(self, body: _Body, scope: dict[str, Any]) -> list[Any]:
        if self.budget.is_overdue:
            raise NoAnswer(self.budget.why)
        for step in body.steps:
            scope.update(zip(step.node.output, self.outputs_of(step, scope), strict=True))
            for name in (*step.reads, *step.node.output):
                if body.last_reader.get(name, step) is step:
                    scope.pop(name, None)
        return [_as_declared(self._value(scope, port.name), port) for port in body.outputs]

    def _value(self, scope: Values, name: str) -> Any:
        value = scope[name]
        return read_weight(value, self._folder) if isinstance(value, onnx.TensorProto) else value

    def _follow(self, step: Step, inputs: Sequence[Any], scope: Values) -> list[Any]:
        if step.node.op_type == "Scan" and self._opsets[""] < 9:
            raise NoOpinion("it has a batch axis before opset 9")
        outer = {name: scope[name] for name in step.reads if name in scope}

        def call(body: _Body, *given: Any) -> list[Any]:
            return self._run(body, outer | body.weights | dict(zip(body.inputs, given, strict=False)))

        attributes = {each.name: helper.get_attribute_value(each) for each in step.node.attribute}
        attributes |= {name: partial(call, body) for name, body in step.bodies.items()}
        outputs = CONTROL_FLOW[step.node.op_type](*inputs, **attributes)
        if len(outputs) != len(step.node.output):
            raise NoOpinion("its body never ran, so the shapes of its outputs are unknown")
        return outputs

    def _on_the_cpu(self, step: Step, scope: Values) -> list[Any]:
        if self.budget.is_overdue:
            raise NoAnswer(self.budget.why)
        node = with_weights(step.node, self._folder)
        fed = {name: _laid_out(self._value(scope, name)) for name in step.reads if name in scope}
        declared = {port.name: port for port in self._model.graph.input if not port.type.HasField("tensor_type")}
        inputs = [declared.get(name) or port_for(name, value) for name, value in fed.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        alone = helper.make_model(
            helper.make_graph([node], "node", inputs, outputs),
            functions=self._model.functions,
            opset_imports=self._model.opset_import,
            ir_version=max(4, self._model.ir_version),
        )
        with TemporaryDirectory(dir=self._scratch) as folder:
            (path := Path(folder, "node.onnx")).write_bytes(alone.SerializeToString())
            made = iter(open_on_cpu(path, path.parent, shares_cores=True).run(fed))
        return [next(made) if name else None for name in node.output]


def independent_outputs(model: Path, inputs: Values, scratch: Path) -> dict[str, Any] | None:
    """Compute a model's outputs, or return None unless every node is covered."""
    try:
        evaluator = Evaluator(model, scratch)
        outputs = evaluator.run(inputs)
    except CaseError:
        return None
    return outputs if evaluator.covered.is_whole else None


def _as_declared(value: Any, port: onnx.ValueInfoProto) -> Any:
    if isinstance(value, np.ndarray) and port.type.tensor_type.elem_type:
        return value.astype(dtype_of(port.type), copy=False)
    return value


def _laid_out(value: Any) -> Any:
    return np.require(value, requirements=("C", "A")) if isinstance(value, np.ndarray) else value


def _briefly(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__
