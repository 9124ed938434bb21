"""List where `onnx.reference` is silently wrong, or where the specification allows more than one answer.

Whatever an entry covers is a place where a runtime's bugs go unseen, so each is narrow.
Each has its evidence in tests/accuracy/test_known_faults.py.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx

ONNX_VERSION = tuple(int(part) for part in onnx.__version__.split(".")[:2])


def known_fault(node: onnx.NodeProto, opset: int, inputs: Sequence[Any]) -> str:
    """Say why the evaluator must not be trusted for this node on these inputs, or give ""."""
    return next(_reasons(_Node(node, opset, inputs)), "")


class _Node:
    """A node as an entry sees it: `n[0]` is an input or None, and `n.get(name)` an attribute."""

    def __init__(self, proto: onnx.NodeProto, opset: int, inputs: Sequence[Any] | None) -> None:
        self.proto, self.opset, self._inputs = proto, opset, inputs

    def __getitem__(self, position: int) -> Any:
        if not any(self.proto.input[position : position + 1]):
            return None
        if self._inputs is None:
            raise LookupError("the inputs of a node in a subgraph are unknown")
        return self._inputs[position]

    def get(self, name: str, default: Any = None) -> Any:
        found = (onnx.helper.get_attribute_value(each) for each in self.proto.attribute if each.name == name)
        value = next(found, default)
        return value.decode() if isinstance(value, bytes) else value

    @property
    def has_second_output(self) -> bool:
        return any(self.proto.output[1:])


class Fault(NamedTuple):
    """One entry. Its test looks at attributes before inputs, so that it can clear a node in a subgraph."""

    operators: str
    reason: str
    applies: Callable[[_Node], object]


def _reasons(n: _Node) -> Iterator[str]:
    for fault in _faults_of(n.proto.op_type) if n.proto.domain in ("", "ai.onnx", "ai.onnx.ml") else ():
        try:
            with np.errstate(all="ignore"):
                if fault.applies(n):
                    yield fault.reason
        except (LookupError, ValueError):  # an input is unknown, or does not fit the node's attributes
            yield fault.reason
    for attribute in n.proto.attribute:
        for inner in attribute.g.node:
            reasons = _reasons(_Node(inner, n.opset, None))
            yield from (f"it holds {inner.op_type}, where possibly {reason}" for reason in reasons)


@cache
def _faults_of(operator: str) -> list[Fault]:
    return [fault for fault in FAULTS if operator in fault.operators.split()]


# Values


def _has_nan(*values: Any) -> bool:
    return any(value is not None and (value != value).any() for value in values)


def _is_integer(value: Any) -> bool:
    return bool(value.dtype.kind in "iu")


def _has_fraction(value: Any) -> bool:
    return not _is_integer(value) and bool((value % 1).any())


def _leaves(values: Any, integers: Any) -> bool:
    """Say whether some float is NaN or, once truncated, outside this integer type."""
    limits = np.iinfo(integers)
    low, high = np.trunc([values.min(initial=0), values.max(initial=0)]).tolist()
    return not limits.min <= low <= high <= limits.max


def _cast_type(n: _Node) -> Any:
    return n[1].dtype if n.get("to") is None else onnx.helper.tensor_dtype_to_np_dtype(n.get("to"))


def _overflows(n: _Node) -> bool:
    """Say whether an integer reduction could leave its type."""
    if not _is_integer(n[0]):
        return False
    axes = n.get("axes", ()) if n[1] is None else n[1].ravel()
    sizes = np.abs(n[0].astype(float)) ** (2 if n.proto.op_type in ("ReduceL2", "ReduceSumSquare") else 1)
    reduce = np.prod if n.proto.op_type == "ReduceProd" else np.sum
    return _leaves(reduce(sizes, axis=tuple(axes) or None), n[0].dtype)


def _mean_dominates(n: _Node) -> bool:
    axes = tuple(n.get("axes", (0, 2, 3))) or None
    return bool((np.abs(n[0].mean(axes)) > 10 * n[0].std(axes)).any())


def _writes_clash(n: _Node) -> bool:
    """Say whether a scatter writes different values to one place."""
    if n.proto.op_type == "ScatterND":
        places = list(np.moveaxis(n[1], -1, 0))
    else:
        places = list(np.indices(n[1].shape, sparse=True))
        places[n.get("axis", 0)] = n[1]
    written = np.empty_like(n[0])
    written[tuple(places)] = n[2]
    return bool((written[tuple(places)] != n[2]).any())


def _scores_tie(n: _Node) -> bool:
    scores = np.sort(n[1])
    return bool(((np.diff(scores) == 0) & (scores[..., 1:] > (-np.inf if n[4] is None else n[4]))).any())


# Axes


def _flattening_matters(n: _Node) -> bool:
    """Say whether the axes from `axis` on hold more than the one that the evaluator takes, by default the last."""
    return bool(n.get("axis") != -1 and math.prod(n[0].shape[n.get("axis", 1) :]) != n[0].shape[n.get("axis", -1)])


def _out_of_order(axes: list[int]) -> bool:
    return len(axes) > 1 and (axes != sorted(axes) or axes[0] < 0)


def _steps_back_from_before_start(n: _Node) -> bool:
    if n[4] is None:
        return False
    sizes = (n[0].shape[axis] for axis in (range(n[1].size) if n[3] is None else n[3].flat))
    bounds = zip(sizes, n[1].flat, n[2].flat, n[4].flat, strict=True)
    return any(step < 0 and max(start, end) < -size for size, start, end, step in bounds)


def _stacks_other_than_vectors(n: _Node) -> bool:
    scanned = n.get("body").output[len(n.proto.input) - 1 :]
    return any(len(port.type.tensor_type.shape.dim) != 1 for port in scanned)


# Windows


class _Window(NamedTuple):
    """How a kernel moves along one axis."""

    size: int
    span: int
    stride: int
    before: int
    after: int

    @property
    def overhang(self) -> int:
        """How far the window that ceil_mode adds reaches past the padding."""
        room = self.before + self.size + self.after - self.span
        return -room % self.stride if room + -room % self.stride < self.before + self.size else 0

    @property
    def same_padding(self) -> int:
        """How much padding in all the formula for SAME_UPPER and SAME_LOWER gives."""
        return (self.size - 1) // self.stride * self.stride + self.span - self.size


def _windows(n: _Node) -> Iterator[_Window]:
    kernel = n.get("kernel_shape") or n[1].shape[2:]
    rank = len(kernel)
    strides, dilations, pads = n.get("strides"), n.get("dilations"), n.get("pads") or [0] * 2 * rank
    for axis, size in enumerate(n[0].shape[2:]):
        span = (kernel[axis] - 1) * (dilations[axis] if dilations else 1) + 1
        yield _Window(size, span, strides[axis] if strides else 1, pads[axis], pads[rank + axis])


def _pads_same(n: _Node) -> bool:
    return n.get("auto_pad") in ("SAME_UPPER", "SAME_LOWER")


def _is_dense(n: _Node) -> bool:
    """Say whether all strides and dilations are 1, for which the evaluator has a MaxPool of its own."""
    return {*n.get("strides", ()), *n.get("dilations", ())} <= {1}


def _misreads_pads(n: _Node) -> bool:
    pads = n.get("pads", ())
    return any(pads) and (len(pads) != 4 or pads[1] != pads[2] or bool(n.get("ceil_mode")))


def _other_activations(n: _Node) -> bool:
    usual = {"RNN": [b"tanh"], "GRU": [b"sigmoid", b"tanh"], "LSTM": [b"sigmoid", b"tanh", b"tanh"]}[n.proto.op_type]
    return [name.lower() for name in n.get("activations", ())] not in ([], usual, usual * 2)


# Resize


def _resized(n: _Node) -> Iterator[tuple[int, float, int]]:
    """Yield the old length, the scale and the new length of each axis."""
    sizes = np.array([n[0].shape[axis] for axis in n.get("axes", range(n[0].ndim))])
    if n[3] is not None and n[3].size:
        scales, policy = n[3] / sizes, n.get("keep_aspect_ratio_policy", "stretch")
        if policy != "stretch":
            scales[:] = scales.min() if policy == "not_larger" else scales.max()
        lengths = scales * sizes + 0.5
    else:
        scales = n[1 if n.opset < 11 else 2].astype(float)
        lengths = scales * sizes
    return zip(sizes.tolist(), scales.tolist(), lengths.astype(int).tolist(), strict=True)


def _scales_without_resizing(n: _Node) -> bool:
    """Say whether a scale other than 1 keeps the size of the image or, with antialias, of one axis."""
    kept = [scale for size, scale, length in _resized(n) if size == length]
    return any(scale != 1 for scale in kept) and (n.get("antialias") or len(kept) == len(list(_resized(n))))


def _samples_on_a_boundary(n: _Node) -> bool:
    """Say whether an inexact scale puts a sample where the nearest pixel changes."""
    mode = n.get("coordinate_transformation_mode", "half_pixel")
    boundary = 0.0 if n.get("nearest_mode") in ("floor", "ceil") else 0.5
    for size, scale, length in _resized(n) if mode != "align_corners" else ():
        shift = size / 2 - length / scale / 2 if mode == "half_pixel_symmetric" else 0.0
        half = 0.0 if mode == "asymmetric" else 0.5
        places = (np.arange(length) + half) / scale - half + shift
        near = np.abs((places - boundary + 0.5) % 1 - 0.5) < 1e-6 * (1 + places)
        if (shift or scale * 1024 % 1) and near[places > 0].any():
            return True
    return False


def _crop_is_open(n: _Node) -> bool:
    """Say whether a crop leaves a sample's pixel, or its being inside the image, to rounding."""
    starts, ends = np.split(n[1].astype(float), 2)
    for (size, _, length), start, end in zip(_resized(n), starts, ends, strict=True):
        places = (np.linspace(start, end, length) if length > 1 else np.array([start + end]) / 2) * (size - 1)
        steps = places * 2 if n.get("mode", "nearest") == "nearest" else places[np.abs(places - size + 1) < 0.5]
        if (start, end) != (0, 1) and (np.abs(steps - np.rint(steps)) < 1e-6 * size)[steps != 0].any():
            return True
    return False


# ai.onnx.ml


def _classes(n: _Node) -> int:
    return len(n.get("classlabels_ints") or n.get("classlabels_int64s") or n.get("classlabels_strings", ()))


def _unusual_binary_trees(n: _Node) -> bool:
    """Say whether trees score one of two classes, other than as probabilities or as margins for a logistic."""
    if _classes(n) > 2 or len(set(n.get("class_ids", ()))) != 1:
        return False
    return bool(n.get("post_transform", "NONE") != ("LOGISTIC" if min(n.get("class_weights", [0])) < 0 else "NONE"))


_RECURRENT = "LSTM GRU RNN"

FAULTS = (
    # The evaluator is wrong.
    Fault(
        "Attention AveragePool ConcatFromSequence Conv ConvInteger ConvTranspose DFT Div DynamicQuantizeLinear "
        "Gather GatherElements GlobalMaxPool LogSoftmax LpNormalization LpPool LRN MaxUnpool OneHot "
        "QLinearConv QLinearMatMul Range ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
        "ReduceMin ReduceProd ReduceSumSquare Resize Scan ScatterElements Shape Softplus TopK Unique " + _RECURRENT,
        "the evaluator has many more faults in this operator before onnx 1.24",
        lambda n: ONNX_VERSION < (1, 24),
    ),
    Fault(
        "Softmax LogSoftmax Hardmax",
        "the evaluator does not flatten the input as opsets before 13 do",
        lambda n: n.opset < 13 and _flattening_matters(n),
    ),
    Fault(
        "BatchNormalization",
        "the evaluator mixes in the batch's own statistics in opsets 9 to 13",
        lambda n: 9 <= n.opset < 14 and n.get("momentum") != 1,
    ),
    Fault(
        "AveragePool",
        "the evaluator counts as padding what ceil_mode adds",
        lambda n: n.get("ceil_mode") and n.get("count_include_pad") and any(w.overhang for w in _windows(n)),
    ),
    Fault(
        "AveragePool LpPool",
        "the evaluator shifts the windows if ceil_mode adds two places or more",
        lambda n: n.get("ceil_mode") and any(w.overhang > 1 for w in _windows(n)),
    ),
    Fault(
        "AveragePool LpPool",
        "the evaluator takes NaN for padding",
        lambda n: not n.get("count_include_pad") and _has_nan(n[0]),
    ),
    Fault(
        "MaxPool",
        "the evaluator misreads these pads at a stride of 1",
        lambda n: _is_dense(n) and _misreads_pads(n),
    ),
    Fault(
        "MaxPool",
        "the evaluator gives wrong indices at a stride of 1",
        lambda n: _is_dense(n) and n.has_second_output,
    ),
    Fault(
        "MaxPool",
        "the evaluator misplaces the windows of SAME_LOWER",
        lambda n: (
            n.get("auto_pad") == "SAME_LOWER"
            and not _is_dense(n)
            and any(w.size % w.stride or w.same_padding % 2 for w in _windows(n))
        ),
    ),
    Fault(
        "ConvTranspose",
        "the evaluator gives every group the first group's bias",
        lambda n: n.get("group", 1) > 1 and n[2] is not None and np.diff(n[2].reshape(n.get("group"), -1).T).any(),
    ),
    Fault(
        "ConvTranspose",
        "the evaluator does not derive the pads from output_shape",
        lambda n: n.get("output_shape") and not _pads_same(n),
    ),
    Fault(
        "QLinearConv",
        "the evaluator applies a scale for each channel only in two dimensions",
        lambda n: n[0].ndim != 4 and n[4].size > 1,
    ),
    Fault(
        "QuantizeLinear",
        "the evaluator does not saturate NaN or what is beyond int32",
        lambda n: n[0].size and not np.abs(n[0]).max() < 2e9 * float(np.abs(n[1]).min()),
    ),
    Fault("MeanVarianceNormalization", "the evaluator loses a variance that is small beside the mean", _mean_dominates),
    Fault(_RECURRENT, "the evaluator ignores clip", lambda n: n.get("clip") is not None),
    Fault(_RECURRENT, "the evaluator ignores these activations", _other_activations),
    Fault(
        _RECURRENT,
        "the evaluator ignores sequence_lens",
        lambda n: n[4] is not None and (n[4] != n[0].shape[n.get("layout", 0)]).any(),
    ),
    Fault("LSTM", "the evaluator ignores input_forget", lambda n: n.get("input_forget")),
    Fault("RoiAlign", "the evaluator shifts regions by half a pixel before opset 16", lambda n: n.opset < 16),
    Fault(
        "Squeeze Unsqueeze",
        "the evaluator takes unsorted or negative axes one at a time before opset 13",
        lambda n: _out_of_order(n.get("axes", [])),
    ),
    Fault("Slice", "the evaluator does not clamp the start of a backward slice", _steps_back_from_before_start),
    Fault(
        "Clip",
        "the evaluator keeps infinities where a bound is omitted",
        lambda n: n.opset >= 11 and any(n[i] is None and (n[0] == end).any() for i, end in ((1, -np.inf), (2, np.inf))),
    ),
    Fault(
        "OneHot",
        "the evaluator does not truncate indices or depth",
        lambda n: _has_fraction(n[0]) or _has_fraction(n[1]),
    ),
    Fault(
        "SequenceInsert",
        "the evaluator inserts at the front for the position at the end",
        lambda n: n[2] is not None and n[2] == len(n[0]),
    ),
    Fault("Loop", "the evaluator runs no iteration if the condition is omitted", lambda n: not n.proto.input[1]),
    Fault("Loop", "the evaluator stacks scan outputs rightly only if they are vectors", _stacks_other_than_vectors),
    Fault(
        "Scan",
        "the evaluator takes a negative axis for 0",
        lambda n: min(0, *n.get("scan_input_axes", [0]), *n.get("scan_output_axes", [0])) < 0,
    ),
    Fault(
        "StringNormalizer",
        "the evaluator drops accents, empty strings and stop words within a string",
        lambda n: not all(text and text.isascii() and not (n.get("stopwords") and " " in text) for text in n[0].flat),
    ),
    Fault(
        "StringNormalizer",
        "the evaluator minds the case of stop words unless it changes the case",
        lambda n: (
            n.get("stopwords") and not n.get("is_case_sensitive") and n.get("case_change_action", "NONE") == "NONE"
        ),
    ),
    Fault(
        "TfIdfVectorizer",
        "the evaluator takes weights in the order of the output, not of the pool",
        lambda n: n.get("mode") != "TF" and n.get("weights") and _out_of_order(n.get("ngram_indexes")),
    ),
    Fault(
        "Normalizer",
        "the evaluator divides by the largest magnitude, not the largest value",
        lambda n: (
            n.get("norm", "MAX") == "MAX" and (n[0].max(-1, initial=0) < -n[0].min(-1, initial=0).astype(float)).any()
        ),
    ),
    Fault("Scaler", "the evaluator truncates the results for integers", lambda n: _is_integer(n[0])),
    Fault(
        "OneHotEncoder",
        "the evaluator does not truncate floats",
        lambda n: n.get("cats_int64s") and _has_fraction(n[0]),
    ),
    Fault(
        "LinearRegressor LinearClassifier",
        "the evaluator adds NaN for omitted intercepts",
        lambda n: not n.get("intercepts"),
    ),
    Fault(
        "TreeEnsembleRegressor TreeEnsembleClassifier",
        "the evaluator ignores base_values_as_tensor",
        lambda n: n.get("base_values_as_tensor") is not None,
    ),
    # The specification leaves the answer open.
    Fault(
        "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
        "the result is random",
        lambda n: True,
    ),
    Fault("Dropout", "training is random", lambda n: n[2] is not None and n[2] and (n[1] is None or n[1])),
    Fault("Dropout", "the mask is unspecified before opset 12", lambda n: n.opset < 12 and n.has_second_output),
    Fault(
        "ArgMax ArgMin DynamicQuantizeLinear GlobalMaxPool Hardmax MaxPool ReduceMax ReduceMin TopK Unique",
        "the order of NaN is unspecified",
        lambda n: _has_nan(n[0]),
    ),
    Fault("Clip", "a bound of NaN is unspecified", lambda n: _has_nan(n[1], n[2])),
    Fault(
        "Cast CastLike",
        "a float outside the integer type has no defined result",
        lambda n: _cast_type(n).kind in "iu" and n[0].dtype.kind == "f" and _leaves(n[0], _cast_type(n)),
    ),
    Fault(
        "Cast CastLike",
        "the text of a float or a boolean is unspecified",
        lambda n: _cast_type(n).kind in "OU" and n[0].dtype.kind in "fb",
    ),
    Fault(
        "Cast CastLike",
        "the truth of a text is unspecified",
        lambda n: _cast_type(n).kind == "b" and n[0].dtype.kind in "OU",
    ),
    Fault(
        "Pow",
        "an integer power outside its type has no defined result",
        lambda n: _is_integer(n[0]) and _leaves(n[0].astype(float) ** n[1], n[0].dtype),
    ),
    Fault(
        "ReduceL1 ReduceL2 ReduceMean ReduceProd ReduceSum ReduceSumSquare",
        "an integer total outside its type has no defined result",
        _overflows,
    ),
    Fault("ReduceMean", "the mean of nothing is undefined", lambda n: not n[0].size),
    Fault("TopK", "the order is unspecified unless sorted", lambda n: n.get("sorted") == 0 and n[1] > 1),
    Fault("NonMaxSuppression", "the order of equal scores is unspecified", _scores_tie),
    Fault(
        "ScatterElements ScatterND",
        "the order of writes to one place is unspecified",
        lambda n: n.get("reduction", "none") == "none" and _writes_clash(n),
    ),
    Fault("Squeeze", "an empty list of axes may mean all or none", lambda n: n[1] is not None and not n[1].size),
    Fault(
        "MaxPool AveragePool LpPool",
        "the padding that SAME asks for is negative",
        lambda n: _pads_same(n) and any(w.same_padding < 0 for w in _windows(n)),
    ),
    Fault(
        "MaxPool",
        "the specification's text and its shape inference disagree on VALID with ceil_mode",
        lambda n: n.get("ceil_mode") and n.get("auto_pad") == "VALID" and any(w.overhang for w in _windows(n)),
    ),
    Fault(
        "ConvTranspose",
        "the padding that SAME asks for is negative",
        lambda n: _pads_same(n) and any(w.span < w.stride for w in _windows(n)),
    ),
    Fault(
        "Resize",
        "rounding decides the size of the output",
        lambda n: any(np.float32(size) * np.float32(scale) >= length + 1 for size, scale, length in _resized(n)),
    ),
    Fault(
        "Resize",
        "an image that keeps its size at a scale other than 1 may be copied or sampled",
        _scales_without_resizing,
    ),
    Fault(
        "Resize",
        "rounding decides which pixel is nearest",
        lambda n: n.get("mode", "nearest") == "nearest" and _samples_on_a_boundary(n),
    ),
    Fault(
        "Resize",
        "rounding decides which pixels a crop takes",
        lambda n: n.get("coordinate_transformation_mode") == "tf_crop_and_resize" and _crop_is_open(n),
    ),
    Fault(
        "Resize",
        "the rounding of interpolated integers is unspecified",
        lambda n: n.get("mode", "nearest") != "nearest" and _is_integer(n[0]),
    ),
    Fault(
        "GridSample",
        "a cubic sample beyond the border may clamp its place or its pixels",
        lambda n: "cubic" in n.get("mode", "") and n.get("padding_mode") == "border" and (np.abs(n[1]) > 1).any(),
    ),
    Fault(
        "DFT",
        "a one-sided inverse of more frequencies than its length has is unspecified",
        lambda n: (
            n.get("inverse")
            and n.get("onesided")
            and n[1] is not None
            and n[0].shape[n.get("axis", 1 if n.opset < 20 else -2) if n[2] is None else n[2].item()] > n[1] // 2 + 1
        ),
    ),
    Fault("StringSplit", "an empty string may have one part or none", lambda n: n.get("delimiter") and "" in n[0].flat),
    Fault("FeatureVectorizer LinearRegressor", "a vector may be one row or one column", lambda n: n[0].ndim == 1),
    Fault(
        "LinearClassifier",
        "the second score of a classifier with one margin is unspecified",
        lambda n: len(n.get("intercepts", ())) == 1 and n.get("post_transform") != "LOGISTIC",
    ),
    Fault(
        "TreeEnsembleClassifier", "the second score of trees that score one class is unspecified", _unusual_binary_trees
    ),
    Fault(
        "SVMClassifier",
        "the scores of two classes without probabilities are unspecified",
        lambda n: _classes(n) == 2 and not n.get("prob_a"),
    ),
    Fault(
        "SVMClassifier",
        "the way from pairs of classes to probabilities is unspecified",
        lambda n: _classes(n) > 2 and n.get("prob_a"),
    ),
    Fault(
        "LinearClassifier SVMClassifier TreeEnsembleClassifier",
        "the label may be chosen before or after this transform",
        lambda n: n.get("post_transform") in ("PROBIT", "SOFTMAX_ZERO"),
    ),
)
