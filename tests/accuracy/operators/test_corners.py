"""Corners of ONNX's own operators: answers worked out by hand, and what the specification leaves open."""

import math
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper

from modeltests.accuracy.reference.definitions import NoOpinion, by_definition
from modeltests.accuracy.reference.operators import convolutions
from modeltests.accuracy.reference.operators import trees as forests
from tests.support.nodes import ML, Node, ones, same, text

f, i, i32, u8 = np.float32, np.int64, np.int32, np.uint8
NAN, INF = np.nan, np.inf
ROW, SQUARE = f([[[1, 2, 3, 4]]]), f([[[[1, 2], [3, 4]]]])


def trees(operator, opset, **attributes):
    """One tree of one split, which sends the two rows to its two leaves."""
    kind = "class" if operator.endswith("Classifier") else "target"
    leaves = {f"{kind}_treeids": [0, 0], f"{kind}_nodeids": [1, 2], f"{kind}_ids": [0, 0], f"{kind}_weights": [0.25, 1]}
    split = {"nodeids": [0, 1, 2], "modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "values": [0.0] * 3}
    split |= {"treeids": [0] * 3, "featureids": [0] * 3, "truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    nodes = {f"nodes_{name}": value for name, value in split.items()}
    return Node(operator, opset, f([[-1], [1]]), domain=ML, **leaves, **nodes, **attributes)


def resize(x, scale=None, size=None, roi=None, **attributes):
    scales, sizes = scale and f([1, 1, 1, scale]), size and i([1, 1, 1, size])
    return Node("Resize", 13, np.reshape(x, (1, 1, 1, -1)), roi, scales, sizes, **attributes)


def unspecified(words, node, neighbour=None, **changes):
    return pytest.param(words, node, neighbour or node.but(**changes), id=f"{node.proto.op_type}: {words}")


RNN = Node("RNN", 14, ones(2, 1, 1), ones(1, 1, 1), 0 * ones(1, 1, 1), None, i32([2]), hidden_size=1)
# The gates see zeros, so each is a half. The input's weight for the cell is 1.
LSTM = Node("LSTM", 14, ones(1, 1, 1), f([[[0], [0], [0], [1]]]), 0 * ones(1, 4, 1), outputs=3, hidden_size=1)
LSTM_WITH_STATE = Node("LSTM", 14, *LSTM.inputs, None, None, None, ones(1, 1, 1), outputs=3, hidden_size=1)
NGRAMS = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0], "pool_int64s": [7, 8]}
LINEAR = Node("LinearClassifier", 1, f([[1]]), outputs=2, domain=ML, classlabels_ints=[0, 1])
FLOOR = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
TANH = np.tanh(1)

FOREST = trees("TreeEnsembleClassifier", 1, outputs=2, classlabels_int64s=[0, 1])
BY_HAND = [
    (Node("Softmax", 11, ones(1, 2, 2), axis=1), [[[0.25] * 2] * 2]),
    (Node("Hardmax", 11, f([[[1], [2]]])), [[[0], [1]]]),
    (Node("BatchNormalization", 9, f([[1], [3]]), f([1]), f([0]), f([0]), f([1]), epsilon=0.0), [[1], [3]]),
    (
        Node("AveragePool", 19, f([[[1, 2, 3]]]), kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1),
        [[[1.5, 3]]],
    ),
    (Node("AveragePool", 19, ROW, kernel_shape=[3], strides=[3], ceil_mode=1), [[[2, 4]]]),
    (Node("AveragePool", 19, f([[[NAN, 1]]]), kernel_shape=[2]), [[[NAN]]]),
    (Node("MaxPool", 12, SQUARE, kernel_shape=[2, 2], pads=[1, 0, 1, 0]), [[[[2], [4], [4]]]]),
    (Node("MaxPool", 12, SQUARE, outputs=2, kernel_shape=[2, 2]), [[[[3]]]]),
    (Node("MaxPool", 12, ROW, kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER"), [[[2, 4]]]),
    (Node("ConvTranspose", 11, ones(1, 2, 1), ones(2, 1, 1), f([1, 2]), group=2), [[[2], [3]]]),
    (
        Node("ConvTranspose", 11, f([[[1, 2]]]), ones(1, 1, 3), strides=[2], output_shape=[4], pads=[0, 1]),
        [[[1, 3, 2, 2]]],
    ),
    (Node("MeanVarianceNormalization", 13, f([4096.5, 4097.5]).reshape(2, 1, 1, 1)), [[[[-1]]], [[[1]]]]),
    (RNN.but(clip=0.5), np.full((2, 1, 1, 1), np.tanh(0.5))),
    (LSTM.but(activations=["Sigmoid", "Relu", "Relu"]), [[[0.5]]]),
    (RNN.but(x4=i32([1])), [[[[TANH]]], [[[0]]]]),
    (LSTM_WITH_STATE.but(x1=f([[[0], [0], [9], [1]]]), input_forget=1), [[[0.5 + TANH / 2]]]),
    (Node("RoiAlign", 10, SQUARE, f([[0, 0, 1, 1]]), i([0])), [[[[2.5]]]]),
    (Node("Unsqueeze", 11, ones(2, 3), axes=[2, 0]), ones(1, 2, 1, 3)),
    (Node("Squeeze", 11, ones(1, 1, 1, 3, 1), axes=[2, 1, 0]), ones(3, 1)),
    (Node("Slice", 13, f([1, 2]), i([-3]), i([-9]), i([0]), i([-1])), [1]),
    (Node("Clip", 13, f([INF]), f(0)), [np.finfo(f).max]),
    (Node("OneHot", 11, f([1.5]), f(2), f([0, 1])), [[0, 1]]),
    (Node("SequenceInsert", 11, [f([1])], f([2]), i(1)), [[1], [2]]),
    (Node("StringNormalizer", 10, text("é"), locale="C"), text("é")),
    (Node("StringNormalizer", 10, text("The", "cat"), stopwords=["the"], locale="C"), text("cat")),
    (Node("TfIdfVectorizer", 9, i([7]), mode="IDF", weights=[2.0, 3.0], ngram_indexes=[1, 0], **NGRAMS), [0, 2]),
    (Node("Normalizer", 1, f([[-4, 2]]), domain=ML, norm="MAX"), [[-2, 1]]),
    (Node("Scaler", 1, i([[1]]), domain=ML, offset=[0.0], scale=[0.5]), [[0.5]]),
    (Node("OneHotEncoder", 1, f([1.5]), domain=ML, cats_int64s=[1]), [[1]]),
    (Node("LinearRegressor", 1, f([[2]]), domain=ML, coefficients=[3.0]), [[6]]),
    (
        trees("TreeEnsembleRegressor", 3, n_targets=1, base_values_as_tensor=onnx.numpy_helper.from_array(f([1]))),
        [[1.25], [2]],
    ),
    (FOREST, [[0.75, 0.25], [0, 1]]),
    (FOREST.but(post_transform="LOGISTIC", base_values=[0.5]), 1 / (1 + np.exp([[0.75, -0.75], [1.5, -1.5]]))),
    (Node("LayerNormalization", 17, f([[1e6, 1e6 + 2]]), ones(2), epsilon=0.0), [[-1, 1]]),
    (Node("ReduceLogSumExp", 18, f([-INF, -INF])), [-INF]),
    (Node("ReduceSum", 13, f([1e8, 1, -1e8])), [1]),
    (Node("MatMul", 13, f([[1e8, 1, -1e8]]), ones(3, 1)), [[1]]),
    (Node("ReduceSum", 13, i([2**60, 1])), [2**60 + 1]),
    (Node("Gather", 13, text(["a", "b"], ["c", "d"]), i(1)), ["c", "d"]),
    (resize(f(range(26)), size=7, nearest_mode="round_prefer_ceil"), [[[[1, 5, 9, 13, 16, 20, 24]]]]),
]
OPEN = [
    unspecified("order of NaN", Node("ReduceMax", 13, f([1, NAN])), x0=f([1, INF])),
    unspecified("bound of NaN", Node("Clip", 13, ROW, f(NAN), f(3)), x1=f(2)),
    unspecified("power", Node("Pow", 15, i32([2]), i32(31)), x1=i32(30)),
    unspecified("total", Node("ReduceSum", 13, i32([[2**30, 2**30]]), i([1])), x1=i([0])),
    unspecified("nothing", Node("ReduceMean", 13, ones(0)), x0=ROW),
    unspecified("unless sorted", Node("TopK", 11, f([1, 2, 2]), i([2]), outputs=2, sorted=0), sorted=1),
    unspecified(
        "equal scores",
        Node("NonMaxSuppression", 11, f([[[0, 0, 1, 1]] * 3]), f([[[1, 1, 0.5]]]), i([3]), f([0.5]), f([0])),
        x4=f([2]),
    ),
    unspecified("writes", Node("ScatterND", 16, f([0, 0]), i([[1], [-1]]), f([1, 2])), x2=f([1, 1])),
    unspecified("writes", Node("ScatterElements", 16, ones(1, 2), i([[1, 1]]), f([[1, 2]]), axis=1), x1=i([[1, 0]])),
    unspecified("empty list", Node("Squeeze", 13, ROW, i([])), x1=i([0])),
    unspecified(
        "SAME asks", Node("MaxPool", 12, ROW, kernel_shape=[1], strides=[4], auto_pad="SAME_UPPER"), strides=[3]
    ),
    unspecified(
        "VALID",
        Node("MaxPool", 12, ROW, kernel_shape=[2], strides=[3], auto_pad="VALID", ceil_mode=1),
        strides=[2],
    ),
    unspecified(
        "SAME asks",
        Node("ConvTranspose", 11, ROW, ones(1, 1, 1), strides=[2], auto_pad="SAME_UPPER"),
        x1=ones(1, 1, 2),
    ),
    unspecified("interpolated", resize(u8([0, 3]), 2, mode="linear"), mode="nearest"),
    unspecified(
        "cubic",
        Node("GridSample", 20, SQUARE, f([[[[1.2, 0]]]]), mode="cubic", padding_mode="border"),
        x1=f([[[[0.9, 0]]]]),
    ),
    unspecified("one margin", LINEAR.but(coefficients=[1.0], intercepts=[1.0]), post_transform="LOGISTIC"),
    unspecified(
        "transform",
        LINEAR.but(coefficients=[0.25, 0.5], intercepts=[0.0, 0.0], post_transform="PROBIT"),
        post_transform="SOFTMAX",
    ),
    unspecified("two classes", FOREST.but(class_weights=[0.5, 1.0], x0=-ones(9, 1)), FOREST),
    unspecified("score one class", FOREST.but(class_ids=[1, 1]), FOREST),
    unspecified("by zero", Node("Div", 14, i([-7]), i([0])), x1=i([2])),
    unspecified(
        "locale", Node("StringNormalizer", 10, text("É"), case_change_action="LOWER", locale="C"), x0=text("E")
    ),
]
UNCLEAR = [
    (LSTM_WITH_STATE.but(x6=4 * ones(1, 1, 1), clip=1.0, outputs=2), np.tanh(2 + TANH / 2) / 2, TANH / 2),
    (resize(f([0, 1]), 1.25, mode="linear"), 1, 0.7),
    (Node("MaxPool", 12, f([[[-INF]]]), kernel_shape=[1]), np.finfo(f).min, -INF),
]


@pytest.mark.parametrize(("node", "right"), BY_HAND, ids=[node.proto.op_type for node, _ in BY_HAND])
def test_a_definition_gives_the_answer_worked_out_by_hand(node, right):
    got = node.readings()[0][-1]
    assert same(got, np.asarray(right, np.asarray(got).dtype))


@pytest.mark.parametrize(("words", "node", "neighbour"), OPEN)
def test_there_is_no_opinion_on_what_is_left_open_but_there_is_on_its_neighbour(words, node, neighbour):
    with pytest.raises(NoOpinion, match=words):
        node.readings()
    assert same(neighbour.readings()[0], neighbour.on_runtime())


@pytest.mark.parametrize(("node", "usual", "other"), UNCLEAR)
def test_what_is_unclear_has_two_readings_of_which_the_runtimes_comes_first(node, usual, other):
    readings = node.readings()
    assert [outputs[-1].flat[-1] for outputs in readings] == pytest.approx([usual, other])
    assert same(readings[0], node.on_runtime())


def test_each_way_of_breaking_ties_between_classes_is_a_reading():
    readings = FOREST.but(class_weights=[0.5, 1.0], x0=f([[-1], [1], [-1]])).readings()
    assert [labels.tolist() for labels, _ in readings] == [[0, 1, 0], [0, 1, 1], [1, 1, 0], [1, 1, 1]]


def test_erf_is_right_to_twelve_places():
    x = np.linspace(-7, 7, 40001)
    np.testing.assert_allclose(Node("Erf", 13, x).readings()[0][0], list(map(math.erf, x)), rtol=0, atol=1e-12)


def test_a_convolution_copies_out_a_band_of_its_windows_at_a_time(monkeypatch):
    monkeypatch.setattr(convolutions, "_BAND", 1 << 15)
    x = f(np.random.RandomState(0).normal(size=(1, 4, 203, 64)))
    node = Node("Conv", 11, x, x[:, :, :7, :7].copy())
    node.readings()  # so that nothing is left to import
    tracemalloc.start()
    ours, peak = node.readings()[0], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert same(ours, node.on_runtime(), atol=1e-4)
    assert peak < 5 * x.nbytes  # all the windows take 88 times as much


def test_rows_go_down_the_trees_in_batches(monkeypatch):
    monkeypatch.setattr(forests, "_PATHS", 2)
    assert FOREST.but(x0=f([[1], [-1], [-1], [1], [1]])).readings()[0][0].tolist() == [1, 0, 0, 1, 1]


def test_a_long_attention_is_computed_a_head_and_a_few_rows_at_a_time():
    a, b = np.random.RandomState(0).standard_normal((2, 2, 3, 300, 300)).astype(np.float32)
    ((scores,),) = by_definition(helper.make_node("MatMul", ["a", "b"], ["y"]), 17, [a, b])
    assert np.array_equal(scores, (a.astype(float) @ b).astype(np.float32))
    ((shares,),) = by_definition(helper.make_node("Softmax", ["x"], ["y"]), 17, [scores])
    powers = np.exp(scores - scores.max(-1, keepdims=True), dtype=float)
    assert shares.dtype == np.float32 and np.allclose(shares, powers / powers.sum(-1, keepdims=True), atol=1e-6)
