"""The evidence for each place where `onnx.reference` is not trusted."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from modeltests.accuracy.reference import known_faults
from modeltests.accuracy.reference.known_faults import FAULTS, known_fault

pytestmark = pytest.mark.filterwarnings("ignore")  # the evaluator warns of the NaNs and overflows that it is given

f, i, i32, u8 = np.float32, np.int64, np.int32, np.uint8
NAN, INF, ML = np.nan, np.inf, "ai.onnx.ml"
ROW, SQUARE = f([[[1, 2, 3, 4]]]), f([[[[1, 2], [3, 4]]]])


def text(*words):
    return np.array(words, object)


def ones(*shape):
    return np.ones(shape, f)


def graph(signature, nodes):
    return onnx.parser.parse_graph(f"body {signature} {{ {nodes} }}")


class Node:
    """One node with its inputs. Only its last output is looked at."""

    def __init__(self, operator, opset, *inputs, outputs=1, **attributes):
        self.opset, self.inputs = opset, [x if x is None or isinstance(x, list) else np.asarray(x) for x in inputs]
        self._made_of = operator, outputs, attributes
        names = ["" if x is None else f"x{k}" for k, x in enumerate(inputs)]
        self.proto = helper.make_node(operator, names, [f"y{k}" for k in range(outputs)], **attributes)
        self._fed = {name: x for name, x in zip(names, self.inputs, strict=True) if name}

    def but(self, opset=None, **changes):
        """The same node with other attributes, or other inputs x0, x1 and so on."""
        operator, outputs, attributes = self._made_of
        inputs = [changes.pop(f"x{k}", x) for k, x in enumerate(self.inputs)]
        return Node(operator, opset or self.opset, *inputs, **{"outputs": outputs, **attributes, **changes})

    def fault(self):
        return known_fault(self.proto, self.opset, self.inputs)

    def _model(self):
        inputs = [
            helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)
            if isinstance(x, list)
            else helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self._fed.items()
        ]
        outputs = list(map(helper.make_empty_tensor_value_info, self.proto.output))
        opsets = [helper.make_opsetid(*each) for each in {"": 17, self.proto.domain: self.opset}.items()]
        return helper.make_model(
            helper.make_graph([self.proto], "g", inputs, outputs), opset_imports=opsets, ir_version=9
        )

    def on_runtime(self):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = onnxruntime.InferenceSession(self._model().SerializeToString(), options, ["CPUExecutionProvider"])
        return session.run(None, self._fed)[-1]

    def on_evaluator(self):
        return ReferenceEvaluator(self._model()).run(None, self._fed)[-1]


def same(a, b):
    a, b = np.asarray(a), np.asarray(b)
    return a.shape == b.shape and (np.allclose(a, b, 1e-4, 1e-5) if a.dtype.kind == "f" else a.tolist() == b.tolist())


def loop(condition, shape):
    signature = f"(int64 n, bool go, float{shape} a) => (bool on, float{shape} b, float{shape} c)"
    body = graph(signature, "on = Identity(go) b = Add(a, a) c = Identity(b)")
    return Node("Loop", 13, i(2), condition, ones(*shape), outputs=2, body=body)


def trees(operator, opset, **attributes):
    """One tree of one split, which sends the two rows to its two leaves."""
    kind = "class" if operator.endswith("Classifier") else "target"
    leaves = {f"{kind}_treeids": [0, 0], f"{kind}_nodeids": [1, 2], f"{kind}_ids": [0, 0], f"{kind}_weights": [0.25, 1]}
    split = {"nodeids": [0, 1, 2], "modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "values": [0.0] * 3}
    split |= {"treeids": [0] * 3, "featureids": [0] * 3, "truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    nodes = {f"nodes_{name}": value for name, value in split.items()}
    return Node(operator, opset, f([[-1], [1]]), domain=ML, **leaves, **nodes, **attributes)


def svm(classes, probabilities):
    pairs = classes * (classes - 1) // 2
    node = Node("SVMClassifier", 1, f([[1]]), outputs=2, domain=ML, kernel_params=[1.0, 0.0, 1.0], rho=[0.5] * pairs)
    return node.but(
        classlabels_ints=list(range(classes)),
        vectors_per_class=[1] * classes,
        support_vectors=[0.25] * classes,
        coefficients=[1.0] * 2 * pairs,
        **({"prob_a": [-1.0] * pairs, "prob_b": [0.0] * pairs} if probabilities else {}),
    )


def resize(x, scale=None, size=None, roi=None, **attributes):
    scales, sizes = scale and f([1, 1, 1, scale]), size and i([1, 1, 1, size])
    return Node("Resize", 13, np.reshape(x, (1, 1, 1, -1)), roi, scales, sizes, **attributes)


def wrong(words, node, right, neighbour=None, **changes):
    return pytest.param(words, node, right, neighbour or node.but(**changes), id=f"{node.proto.op_type}: {words}")


def unspecified(words, node, neighbour=None, **changes):
    return wrong(words, node, None, neighbour, **changes)


RNN = Node("RNN", 14, ones(2, 1, 1), ones(1, 1, 1), 0 * ones(1, 1, 1), None, i32([2]), hidden_size=1)
# The gates see zeros, so each is a half. The input's weight for the cell is 1.
LSTM = Node("LSTM", 14, ones(1, 1, 1), f([[[0], [0], [0], [1]]]), 0 * ones(1, 4, 1), outputs=3, hidden_size=1)
LSTM_WITH_STATE = Node("LSTM", 14, *LSTM.inputs, None, None, None, ones(1, 1, 1), outputs=3, hidden_size=1)
QUANTISED = u8([[[2, 4]]]), f(1), u8(0), u8([[[1]], [[1]]]), f([1, 2]), u8([0, 0]), f(1), u8(0)
SCAN = graph("(float[2] a, float[2] b) => (float[2] c)", "c = Add(a, b)")
DOUBLING = graph("(int64 n, bool go, float[1] a) => (bool on, float[1] b)", "on = Identity(go) b = Add(a, a)")
NGRAMS = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0], "pool_int64s": [7, 8]}
LINEAR = Node("LinearClassifier", 1, f([[1]]), outputs=2, domain=ML, classlabels_ints=[0, 1])
CROP = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
FLOOR = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
TANH = np.tanh(1)

CASES = [
    wrong("flatten", Node("Softmax", 11, ones(1, 2, 2), axis=1), [[[0.25] * 2] * 2], axis=2),
    wrong("flatten", Node("Hardmax", 11, f([[[1], [2]]])), [[[0], [1]]], axis=1),
    wrong(
        "statistics",
        Node("BatchNormalization", 9, f([[1], [3]]), f([1]), f([0]), f([0]), f([1]), epsilon=0.0),
        [[1], [3]],
        opset=14,
    ),
    wrong(
        "counts as padding",
        Node("AveragePool", 19, f([[[1, 2, 3]]]), kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1),
        [[[1.5, 3]]],
        x0=ROW,
    ),
    wrong(
        "shifts the windows",
        Node("AveragePool", 19, ROW, kernel_shape=[3], strides=[3], ceil_mode=1),
        [[[2, 4]]],
        strides=[2],
    ),
    wrong("NaN for padding", Node("AveragePool", 19, f([[[NAN, 1]]]), kernel_shape=[2]), [[[NAN]]], x0=ROW),
    wrong(
        "misreads",
        Node("MaxPool", 12, SQUARE, kernel_shape=[2, 2], pads=[1, 0, 1, 0]),
        [[[[2], [4], [4]]]],
        pads=[1, 1, 1, 1],
    ),
    wrong("wrong indices", Node("MaxPool", 12, SQUARE, outputs=2, kernel_shape=[2, 2]), [[[[3]]]], strides=[2, 2]),
    wrong(
        "SAME_LOWER",
        Node("MaxPool", 12, ROW, kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER"),
        [[[2, 4]]],
        kernel_shape=[2],
    ),
    wrong(
        "bias",
        Node("ConvTranspose", 11, ones(1, 2, 1), ones(2, 1, 1), f([1, 2]), group=2),
        [[[2], [3]]],
        x2=f([1, 1]),
    ),
    wrong(
        "output_shape",
        Node("ConvTranspose", 11, f([[[1, 2]]]), ones(1, 1, 3), strides=[2], output_shape=[4], pads=[0, 1]),
        [[[1, 3, 2, 2]]],
        auto_pad="SAME_LOWER",
        pads=None,
    ),
    wrong("each channel", Node("QLinearConv", 10, *QUANTISED), [[[2, 4], [4, 8]]], x4=f(2), x5=u8(0)),
    wrong("saturate", Node("QuantizeLinear", 13, f([1e10]), f(1), u8(0)), [255], x0=f([1e9])),
    wrong(
        "variance",
        Node("MeanVarianceNormalization", 13, f([4096.5, 4097.5]).reshape(2, 1, 1, 1)),
        [[[[-1]]], [[[1]]]],
        x0=f([0.5, 1.5]).reshape(2, 1, 1, 1),
    ),
    wrong("clip", RNN.but(clip=0.5), np.full((2, 1, 1, 1), np.tanh(0.5)), RNN),
    wrong(
        "activations",
        LSTM.but(activations=["Sigmoid", "Relu", "Relu"]),
        [[[0.5]]],
        activations=["Sigmoid", "Tanh", "Tanh"],
    ),
    wrong("sequence_lens", RNN.but(x4=i32([1])), [[[[TANH]]], [[[0]]]], RNN),
    wrong(
        "input_forget",
        LSTM_WITH_STATE.but(x1=f([[[0], [0], [9], [1]]]), input_forget=1),
        [[[0.5 + TANH / 2]]],
        input_forget=0,
    ),
    wrong("half a pixel", Node("RoiAlign", 10, SQUARE, f([[0, 0, 1, 1]]), i([0])), [[[[2.5]]]], opset=16),
    wrong("one at a time", Node("Unsqueeze", 11, ones(2, 3), axes=[2, 0]), ones(1, 2, 1, 3), axes=[0, 2]),
    wrong("one at a time", Node("Squeeze", 11, ones(1, 1, 1, 3, 1), axes=[2, 1, 0]), ones(3, 1), axes=[0, 1, 2]),
    wrong("backward", Node("Slice", 13, f([1, 2]), i([-3]), i([-9]), i([0]), i([-1])), [1], x1=i([-2])),
    wrong("infinities", Node("Clip", 13, f([INF]), f(0)), [np.finfo(f).max], x0=f([-INF])),
    wrong("indices or depth", Node("OneHot", 11, f([1.5]), f(2), f([0, 1])), [[0, 1]], x0=f([1])),
    wrong("inserts", Node("SequenceInsert", 11, [f([1])], f([2]), i(1)), [[1], [2]], x2=i(0)),
    wrong("no iteration", Node("Loop", 13, i(2), None, f([1]), body=DOUBLING), [4], x1=True),
    wrong("vectors", loop(True, [1, 1]), [[[2]], [[4]]], loop(True, [1])),
    wrong(
        "negative axis",
        Node("Scan", 16, SQUARE[0, 0], SQUARE[0, 0], body=SCAN, num_scan_inputs=2, scan_input_axes=[0, -1]),
        [[2, 5], [5, 8]],
        scan_input_axes=[0, 0],
    ),
    wrong("accents", Node("StringNormalizer", 10, text("é"), locale="C"), text("é"), x0=text("e")),
    wrong(
        "case of stop words",
        Node("StringNormalizer", 10, text("The", "cat"), stopwords=["the"], locale="C"),
        text("cat"),
        case_change_action="LOWER",
    ),
    wrong(
        "of the pool",
        Node("TfIdfVectorizer", 9, i([7]), mode="IDF", weights=[2.0, 3.0], ngram_indexes=[1, 0], **NGRAMS),
        [0, 2],
        ngram_indexes=[0, 1],
    ),
    wrong("magnitude", Node("Normalizer", 1, f([[-4, 2]]), domain=ML, norm="MAX"), [[-2, 1]], x0=f([[-1, 2]])),
    wrong("for integers", Node("Scaler", 1, i([[1]]), domain=ML, offset=[0.0], scale=[0.5]), [[0.5]], x0=f([[1]])),
    wrong("truncate floats", Node("OneHotEncoder", 1, f([1.5]), domain=ML, cats_int64s=[1]), [[1]], x0=f([1])),
    wrong("intercepts", Node("LinearRegressor", 1, f([[2]]), domain=ML, coefficients=[3.0]), [[6]], intercepts=[0.0]),
    wrong(
        "base_values",
        trees("TreeEnsembleRegressor", 3, n_targets=1, base_values_as_tensor=onnx.numpy_helper.from_array(f([1]))),
        [[1.25], [2]],
        base_values_as_tensor=None,
        base_values=[1.0],
    ),
    unspecified("result is random", Node("RandomUniformLike", 13, ROW), Node("Identity", 13, ROW)),
    unspecified("training", Node("Dropout", 13, ROW, f(0.5), True), x2=False),
    unspecified("mask", Node("Dropout", 10, ROW, outputs=2), opset=12),
    unspecified("order of NaN", Node("ReduceMax", 13, f([1, NAN])), x0=f([1, INF])),
    unspecified("bound of NaN", Node("Clip", 13, ROW, f(NAN), f(3)), x1=f(2)),
    unspecified("float outside", Node("Cast", 13, f([256]), to=TensorProto.UINT8), x0=f([-0.5, 255.5])),
    unspecified("float outside", Node("CastLike", 15, f([NAN]), i(0)), x0=f([-1.5])),
    unspecified("text of a float", Node("Cast", 13, f([1]), to=TensorProto.STRING), x0=i([1])),
    unspecified("truth", Node("Cast", 13, text("0"), to=TensorProto.BOOL), to=TensorProto.INT64),
    unspecified("power", Node("Pow", 15, i32([2]), i32(31)), x1=i32(30)),
    unspecified("total", Node("ReduceSum", 13, i32([[2**30, 2**30]]), i([1])), x1=i([0])),
    unspecified("nothing", Node("ReduceMean", 13, ones(0)), x0=ROW),
    unspecified("unless sorted", Node("TopK", 11, f([1, 2, 2]), i([2]), outputs=2, sorted=0), sorted=1),
    unspecified(
        "equal scores",
        Node("NonMaxSuppression", 11, f([[[0, 0, 1, 1]] * 3]), f([[[1, 1, 3]]]), i([3]), f([0.5]), f([0])),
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
    unspecified("size of the output", resize(ones(10), 0.7, mode="linear"), x0=ones(1, 1, 1, 9)),
    unspecified("keeps its size", resize(ROW, 1.1, mode="linear"), resize(ROW, 1.3, mode="linear")),
    unspecified("nearest", resize(f(range(14)), 1.1, **FLOOR), resize(f(range(14)), 1.5, **FLOOR)),
    unspecified(
        "crop",
        resize(ROW, size=3, roi=f([0, 0, 0, 0.1, 1, 1, 1, 1]), **CROP),
        x1=f([0, 0, 0, 0.1, 1, 1, 1, 0.9]),
    ),
    unspecified("interpolated", resize(u8([0, 3]), 2, mode="linear"), mode="nearest"),
    unspecified(
        "cubic",
        Node("GridSample", 20, SQUARE, f([[[[1.2, 0]]]]), mode="cubic", padding_mode="border"),
        x1=f([[[[0.9, 0]]]]),
    ),
    unspecified("one-sided", Node("DFT", 17, ones(1, 4, 2), i(4), inverse=1, onesided=1), inverse=0, onesided=0),
    unspecified("one part", Node("StringSplit", 20, text(""), outputs=2, delimiter=","), x0=text(",")),
    unspecified("one row", Node("FeatureVectorizer", 1, ones(2), domain=ML, inputdimensions=[2]), x0=ones(1, 2)),
    unspecified("one margin", LINEAR.but(coefficients=[1.0], intercepts=[1.0]), post_transform="LOGISTIC"),
    unspecified(
        "score one class",
        trees("TreeEnsembleClassifier", 1, outputs=2, classlabels_int64s=[0, 1], post_transform="LOGISTIC"),
        class_weights=[-1.0, 1.0],
    ),
    unspecified("two classes", svm(2, probabilities=False), svm(2, probabilities=True)),
    unspecified("pairs of classes", svm(3, probabilities=True), svm(3, probabilities=False)),
    unspecified(
        "transform",
        LINEAR.but(coefficients=[0.25, 0.5], intercepts=[0.0, 0.0], post_transform="PROBIT"),
        post_transform="SOFTMAX",
    ),
]
OLD, *CURRENT = FAULTS


@pytest.mark.parametrize(("words", "node", "right", "neighbour"), CASES)
def test_an_entry_covers_its_fault_and_not_the_neighbour(words, node, right, neighbour):
    if node.fault() == OLD.reason:
        pytest.skip(OLD.reason)
    assert words in node.fault()
    assert neighbour.fault() == ""
    assert same(neighbour.on_runtime(), neighbour.on_evaluator())
    if right is not None:
        np.testing.assert_equal(np.shape(got := node.on_runtime()), np.shape(right))
        assert same(got, right) or (np.isnan(got).all() and np.isnan(right).all())
        if known_faults.ONNX_VERSION == (1, 24):  # other versions may raise an error instead, or be right
            assert not same(got, node.on_evaluator())


def test_every_entry_has_evidence(monkeypatch):
    monkeypatch.setattr(known_faults, "ONNX_VERSION", (1, 24))
    assert {case.values[1].fault() for case in CASES} == {fault.reason for fault in CURRENT}


def test_an_old_evaluator_is_not_trusted_where_it_has_more_faults(monkeypatch):
    node = Node("LRN", 13, ones(1, 2, 1, 1), size=1, alpha=1.0, beta=1.0)
    assert same(node.on_runtime(), ones(1, 2, 1, 1) / 2)
    if known_faults.ONNX_VERSION < (1, 21):
        assert not same(node.on_runtime(), node.on_evaluator())
    monkeypatch.setattr(known_faults, "ONNX_VERSION", (1, 23))
    assert (node.fault(), Node("Relu", 13, ROW).fault()) == (OLD.reason, "")
    monkeypatch.setattr(known_faults, "ONNX_VERSION", (1, 24))
    assert node.fault() == ""


@pytest.mark.parametrize(
    ("opset", "inner", "trusted"),
    [
        (11, "y = Softmax<axis = 1>(x)", False),
        (11, "y = Softmax<axis = -1>(x)", True),
        (13, "y = Softmax<axis = 1>(x)", True),
        (13, "y = Slice(x, a, b, c, d)", False),
        (13, "y = Slice(x, a, b, c)", True),
    ],
)
def test_a_subgraph_is_distrusted_if_some_inputs_would_meet_an_entry(opset, inner, trusted):
    branch = graph("() => (float y)", inner)
    nested = helper.make_graph([Node("If", opset, True, then_branch=branch, else_branch=branch).proto], "g", [], [])
    assert (Node("If", opset, True, then_branch=nested, else_branch=nested).fault() == "") == trusted


def test_an_operator_of_another_domain_is_not_mistaken_for_its_namesake():
    assert Node("RoiAlign", 1, ROW, domain="custom").fault() == ""
