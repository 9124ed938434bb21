"""The nodes that round a tensor, and the inputs that steer them.

ONNX Runtime may remove a pair of Casts, so this rounds by arithmetic. With c = x * 2^d, `(x + c) - c` is x without its
last d bits. Dropping k bits fewer and multiplying the error by plus or minus 2^k gives another error of the same size:
an independent draw. A value with few bits, such as a mask or an index, has no error in any draw.
"""

from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from modeltests.accuracy.calibration.formats import EXACT, FP16, FP16_MAX, INT8, Format
from modeltests.accuracy.calibration.int8_inputs import Blocks

SLOTS = 16  # tensors share this many pairs of steering inputs
PLAIN = -1  # the slot of tensors that every draw rounds as the hardware does
_PREFIX = "rounding::"
_RANGE, _OFFSET_INPUT = f"{_PREFIX}range", f"{_PREFIX}offset"
_TO_THE_LIMIT = float(np.finfo(np.float32).max) / (FP16_MAX + 16)  # up to half a step above FP16's largest rounds down
_HUGE = 2.0**66  # larger values are left alone, since c would overflow
_FP16_NORMAL = 0.75 * 2.0**-13  # with c no smaller than for this value, the steps are those of FP16's subnormals
_OFFSET = 1e-7
_MOST_SHIFT = 9


class Rounders:
    """Makes the nodes for one model, and the values of the inputs that they add to it."""

    def __init__(self, opset: int) -> None:
        self.opset, self._numbers = opset, count()
        self._steered: set[tuple[int, int]] = set()  # bits and slot
        self.constants: dict[str, onnx.TensorProto] = {}

    def add(self, nodes: list[onnx.NodeProto], operator: str, *inputs: str, **attributes: Any) -> str:
        """Append one node, and return the name of its output."""
        nodes.append(helper.make_node(operator, inputs, outputs := self.names(1), **attributes))
        return outputs[0]

    def names(self, how_many: int) -> list[str]:
        """Make up names for new tensors."""
        return [f"{_PREFIX}{next(self._numbers)}" for _ in range(how_many)]

    def round(self, nodes: list[onnx.NodeProto], name: str, to: Format, slot: int) -> str:
        """Append the nodes that round a tensor, and return the rounded one."""
        size = value = self.clip(nodes, name, -_HUGE, _HUGE)
        if to.name == FP16.name:
            size = self.clip(nodes, self.add(nodes, "Abs", value), _FP16_NORMAL, _HUGE)
        return self.add(nodes, "Add", name, self._error(nodes, value, size, to, slot))

    def round_to_int8(self, nodes: list[onnx.NodeProto], name: str, blocks: Blocks, slot: int) -> str:
        """Append the nodes that round each block of the last axis to 127ths of its largest magnitude."""
        value = self.clip(nodes, name, -_HUGE, _HUGE)
        members = np.arange(0, blocks.length, blocks.size)[:, None] + np.arange(blocks.size)
        sizes = self.clip(nodes, self.add(nodes, "Abs", value), 1 / _HUGE, _HUGE)
        sizes = self.add(nodes, "Gather", sizes, self.indices(np.minimum(members, blocks.length - 1)), axis=-1)
        if self.opset < 18:
            largest = self.add(nodes, "ReduceMax", sizes, axes=[-1], keepdims=0)
        else:
            largest = self.add(nodes, "ReduceMax", sizes, self.indices([-1]), keepdims=0)
        unit = self.add(nodes, "Mul", largest, self._constant(128 / 127))
        unit = self.add(nodes, "Gather", unit, self.indices(np.arange(blocks.length) // blocks.size), axis=-1)
        error = self._error(nodes, self.add(nodes, "Div", value, unit), self._constant(1.5), INT8, slot)
        return self.add(nodes, "Add", name, self.add(nodes, "Mul", error, unit))

    def _error(self, nodes: list[onnx.NodeProto], value: str, size: str, to: Format, slot: int) -> str:
        """Append the nodes that give the error of rounding `value` to the steps that a format has at `size`."""
        self._steered.add((to.bits, slot))
        scale, gain = _steering(to.bits, slot)
        large = self.add(nodes, "Mul", size, scale)
        rounded = self.add(nodes, "Sub", self.add(nodes, "Add", value, large), large)
        return self.add(nodes, "Mul", self.add(nodes, "Sub", rounded, value), gain)

    def offset(self, nodes: list[onnx.NodeProto], name: str, scale: str = "") -> str:
        """Append nodes that add a tiny error: an absolute one, or one in proportion to the tensor `scale`."""
        error = (
            self.add(nodes, "Mul", self.clip(nodes, scale, -_HUGE, _HUGE), _OFFSET_INPUT) if scale else _OFFSET_INPUT
        )
        return self.add(nodes, "Add", name, error)

    def last_bit(self, nodes: list[onnx.NodeProto], kind: int) -> str:
        """Append nodes that give an error of about the last bit of 1, as a FLOAT or a DOUBLE."""
        share = self._constant(2.0**-29 if kind == onnx.TensorProto.DOUBLE else 1.0)
        return self.add(nodes, "Cast", self.add(nodes, "Mul", _OFFSET_INPUT, share), to=kind)

    def overflow(self, nodes: list[onnx.NodeProto], name: str) -> str:
        """Append nodes that turn what FP16 cannot hold into infinity."""
        return self.add(nodes, "Div", self.add(nodes, "Mul", name, _RANGE), _RANGE)

    def clip(self, nodes: list[onnx.NodeProto], name: str, low: float, high: float) -> str:
        """Append a Clip in the form that the model's opset has."""
        if self.opset < 11:
            return self.add(nodes, "Clip", name, min=low, max=high)
        return self.add(nodes, "Clip", name, self._constant(low), self._constant(high))

    def indices(self, values: Any) -> str:
        """Name a constant of integers."""
        return self._constant(values, np.int64)

    def _constant(self, values: Any, dtype: type = np.float32) -> str:
        array: np.ndarray[Any, Any] = np.array(values, dtype)
        if (key := f"{array.dtype} {array.tolist()}") not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, *self.names(1))
        return str(self.constants[key].name)

    def inputs(self) -> list[onnx.ValueInfoProto]:
        """Declare the steering inputs."""
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, []) for name in self.draw(0)]

    def draw(self, number: int, gain: float = 1.0) -> dict[str, Any]:
        """Give the steering inputs of one draw. Draw 0 rounds as hardware does. `gain` scales all the errors."""
        random = np.random.RandomState(number)  # its stream is the same in every version of numpy
        values = {_OFFSET_INPUT: gain * _OFFSET * (-1) ** number, _RANGE: _TO_THE_LIMIT if gain else 1.0}
        for bits, slot in sorted(self._steered):
            dropped, shift, factor = EXACT.bits - bits, 0, gain
            if slot == PLAIN:
                factor = float(bool(gain))
            elif number:
                shift = random.randint(min(_MOST_SHIFT, dropped - 2) + 1)
                factor = gain * random.choice((-1, 1)) * 2.0**shift
            values.update(zip(_steering(bits, slot), (2.0 ** (dropped - shift), factor), strict=True))
        return {name: np.array(value, np.float32) for name, value in values.items()}


def _steering(bits: int, slot: int) -> tuple[str, str]:
    return f"{_PREFIX}scale {bits} {slot}", f"{_PREFIX}gain {bits} {slot}"
