"""Run a GRU, an LSTM or an RNN a step at a time, so that its state is rounded after each, as a 16-bit kernel's is."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from modeltests.accuracy.calibration.formats import Format
from modeltests.accuracy.calibration.rounders import PLAIN, Rounders

_LENGTHS, _FIRST_STATE, _INPUTS = 4, 5, 8  # positions among a node's inputs, and the most that it has
_STATES = {"RNN": 1, "GRU": 1, "LSTM": 2}


def can_step(node: onnx.NodeProto, opset: int) -> bool:
    """Say whether a node is a recurrent one that `in_steps` can take apart."""
    if node.op_type not in _STATES or node.domain not in ("", "ai.onnx") or opset < 11:
        return False
    given = {attribute.name: attribute.i for attribute in node.attribute}
    return "hidden_size" in given and not given.get("layout") and not {"activation_alpha", "activation_beta"} & {*given}


def in_steps(rounders: Rounders, node: onnx.NodeProto, to: Format) -> list[onnx.NodeProto]:
    """Make the nodes that take the place of a recurrent one: a Scan for each direction."""
    steps = _Steps(rounders, node, to)
    directions = [steps.scan(index) for index in range(len(steps.backwards))]
    for position, (name, *parts) in enumerate(zip(node.output, *directions, strict=False)):
        if name:
            steps.nodes.append(helper.make_node("Concat", parts, [name], axis=0 if position else 1))
    return steps.nodes


class _Steps:
    def __init__(self, rounders: Rounders, node: onnx.NodeProto, to: Format) -> None:
        self._rounders, self._operator, self._to = rounders, node.op_type, to
        self._attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        direction = self._attributes.pop("direction", b"forward")
        self.backwards = [0, 1] if direction == b"bidirectional" else [int(direction == b"reverse")]
        self.nodes: list[onnx.NodeProto] = []
        self._inputs = [*node.input, *[""] * (_INPUTS - len(node.input))]

        shape, constant = self._add("Shape", node.input[0]), rounders.indices
        steps, batch = self._add("Gather", shape, constant(0)), self._add("Gather", shape, constant([1]))
        state = self._add("Concat", constant([1]), batch, constant([self._attributes["hidden_size"]]), axis=0)
        self._zeros = self._add("ConstantOfShape", state)
        self._times = self._add("Range", constant(0), steps, constant(1))
        lengths = self._add("Cast", self._inputs[_LENGTHS] or steps, to=TensorProto.INT64)
        self._lengths = self._add("Reshape", lengths, constant([1, -1, 1]))

    def _add(self, operator: str, *inputs: str, **attributes: int) -> str:
        return self._rounders.add(self.nodes, operator, *inputs, **attributes)

    def scan(self, index: int) -> list[str]:
        """Add the Scan of one direction, and name its outputs in the order of the node's."""
        own = [
            self._add("Gather", name, self._rounders.indices([index])) if name and place not in (0, _LENGTHS) else ""
            for place, name in enumerate(self._inputs)
        ]
        first = [name or self._zeros for name in own[_FIRST_STATE:][: _STATES[self._operator]]]
        *last, every = outputs = self._rounders.names(len(first) + 1)
        scan = helper.make_node(
            "Scan",
            [*first, self._inputs[0], self._times],
            outputs,
            body=self._body(index, own),
            num_scan_inputs=2,
            scan_input_directions=[self.backwards[index]] * 2,
            scan_output_directions=[self.backwards[index]],
        )
        self.nodes.append(scan)
        ran = self._add("Less", self._rounders.indices(0), self._lengths)
        return [every, *(self._add("Where", ran, state, self._zeros) for state in last)]

    def _body(self, index: int, own: list[str]) -> onnx.GraphProto:
        """Make the graph of one step. A row of the batch that has ended keeps its state, and gives zeros."""
        rounders, nodes, count = self._rounders, list[onnx.NodeProto](), _STATES[self._operator]
        (x, time), old, new = rounders.names(2), rounders.names(count), rounders.names(count)
        attributes = dict(self._attributes)
        if "activations" in attributes:
            attributes["activations"] = np.split(np.array(attributes["activations"]), len(self.backwards))[
                index
            ].tolist()
        one_step = rounders.add(nodes, "Expand", x, rounders.indices([1, 1, 1]))
        inputs = [one_step, *own[1:_FIRST_STATE], *old, *filter(None, own[_FIRST_STATE + 2 :])]
        nodes.append(helper.make_node(self._operator, inputs, ["", *new], **attributes))
        running = rounders.add(nodes, "Less", time, self._lengths)
        new = [rounders.round(nodes, name, self._to, PLAIN) for name in new]  # in every draw, a small update is lost
        outputs = [
            rounders.add(nodes, "Where", running, *pair)
            for pair in zip([*new, new[0]], [*old, self._zeros], strict=True)
        ]
        ports = [*map(_floats, [*old, x]), helper.make_tensor_value_info(time, TensorProto.INT64, None)]
        return helper.make_graph(nodes, "step", ports, list(map(_floats, outputs)))


def _floats(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
