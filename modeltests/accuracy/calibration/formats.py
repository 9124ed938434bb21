"""Number formats, and which of them each operator computes in."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from modeltests.results.calibration import Arithmetic
from modeltests.worker.fp16 import stays_in_fp32


class Format(NamedTuple):
    """A format of floats. Of two, the lesser is the coarser."""

    bits: int  # significant ones
    name: str
    tiny: float = 2.0**-126  # the least magnitude that it is sure to keep


EXACT = Format(24, "FP32")  # a value as it is stored
FP32 = Format(19, "FP32")  # another order of summation, or another exp(), changes about the last five bits
QUANTISED = Format(16, "FP32")  # before a quantisation, where a smaller change may flip no integer in a few draws
TF32 = Format(11, "TF32")
# A convolution with few channels in a group mostly runs in FP32, since it cannot fill a tensor core. With half of
# TF32's error, its bound is nearer to that, and still holds if it does run in TF32.
MAYBE_TF32, FEW_CHANNELS = Format(12, "TF32"), 8
FP16 = Format(11, "FP16", 2.0**-24)
BF16 = Format(8, "BF16")
INT8 = Format(8, "INT8")  # steps of the largest value in a block, over 127
FP16_MAX = 65504.0

OF_TYPE: dict[int, Format] = {
    onnx.TensorProto.FLOAT: EXACT,
    onnx.TensorProto.FLOAT16: FP16,
    onnx.TensorProto.BFLOAT16: BF16,
}
_LOWERED = {"fp16": FP16, "bf16": BF16}
# About the last bit of a number, by the name of its type or of the precision that a target lowers it to.
LAST_BIT = {"float16": 2.0**-10, "fp16": 2.0**-10, "bfloat16": 2.0**-7, "bf16": 2.0**-7, "float32": 2.0**-22}

_TERMS_PER_STEP = 2  # each product is added to a sum that is half grown on average
_USUAL_TERMS = 64  # where the model's shapes do not tell

# These give elements of their inputs unchanged, so rounding after them is the same as rounding before them.
MOVES = frozenset(
    """Abs CastLike CenterCropPad Clip Compress Concat DepthToSpace Dropout Expand Flatten Gather GatherElements
    GatherND GlobalMaxPool Identity Max MaxPool Min Neg Pad ReduceMax ReduceMin Relu Reshape ReverseSequence Shape Size
    Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze Where""".split()  # noqa: SIM905
)
SATURATING = ("Sigmoid", "Tanh", "Erf")  # the CPU's have a small absolute error, even where the result is near zero
PRODUCTS = re.compile("Conv|MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN")
_SUMS = re.compile("Reduce|Norm|Pool|Sum|Mean|Softmax|Loss|DFT|STFT|LRN|Det|Resize|GridSample|RoiAlign|Linear[CR]|SVM")
_FIRST_INPUT_ONLY = re.compile("Resize|Upsample|[Qq]uantize|QLinear|QGemm|Integer")  # the rest are sizes or scales


def storage(node: onnx.NodeProto, arithmetic: Arithmetic, spared: bool) -> Format:
    """Give the format in which a node takes and gives FP32 tensors. Our conversion leaves a `spared` node alone."""
    kept = arithmetic.converted and (spared or stays_in_fp32(node))
    return EXACT if kept else _LOWERED.get(arithmetic.lowered_to, EXACT)


def product(node: onnx.NodeProto, weight_shape: Sequence[int], arithmetic: Arithmetic) -> Format:
    """Give the format in which a node would multiply matrices. The shape is that of its second input, if known."""
    if not arithmetic.tf32:
        return FP32
    return MAYBE_TF32 if node.op_type == "Conv" and weight_shape and weight_shape[1] < FEW_CHANNELS else TF32


def sums(node: onnx.NodeProto, shapes: Mapping[str, Sequence[int]], held_in: Format) -> Format:
    """Give a format that is as coarse as a node's output, if the node adds up its products in a 16-bit one.

    Each addition rounds, so the error grows with the square root of their number.
    """
    if node.op_type not in ("Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum") or held_in.name == FP32.name:
        return held_in
    terms = _terms(node, *(shapes.get(name, ()) for name in [*node.input, ""][:2])) or _USUAL_TERMS
    return held_in._replace(bits=held_in.bits - round(math.log2(max(1, terms / _TERMS_PER_STEP)) / 2))


def _terms(node: onnx.NodeProto, first: Sequence[int], second: Sequence[int]) -> float:
    """Count the products in one of a node's sums. A size that is not known is 0, and so is the count then."""
    given = {attribute.name: attribute.ints or attribute.i for attribute in node.attribute}
    if node.op_type == "MatMul":
        return max([0, *first[-1:], *second[-2:][:1]])
    if not second or node.op_type == "Einsum":
        return 0
    if node.op_type == "ConvTranspose":  # its weights have the input channels first, and a stride spreads the kernel
        spread = np.prod(given.get("group", 1)) * np.prod(given.get("strides", 1))
        return float(second[0] * math.prod(second[2:]) / spread)
    return second[0] if node.op_type == "Gemm" and not given.get("transB") else math.prod(second[1:])


def reading(node: onnx.NodeProto, position: int, products: Format, constant: bool) -> Format | None:
    """Give the format to which a node's own arithmetic rounds an input. None means that it must stay as it is."""
    operator = node.op_type
    if position and _FIRST_INPUT_ONLY.search(operator):
        return None
    if "Quantize" in operator and not position and not constant:
        return QUANTISED
    if PRODUCTS.search(operator):
        return products
    return FP32 if _SUMS.search(operator) else EXACT
