"""Models between a base and a candidate that ONNX Runtime's own quantisers and converter made from it."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.transformers.float16 import convert_float_to_float16

from modeltests.accuracy.restoring.restorer import Restorer, node_names
from modeltests.common.errors import CaseError

NET = """<ir_version: 8, opset_import: ["": 17]> net (float[N,4,8,8] x) => (float[N,16] y, float[N,32] hidden)
<float low = {0}, float high = {6}, int64[1] first = {0}, int64[1] rest = {-1}> {
    [conv1] c1 = Conv<pads=[1,1,1,1]>(x, w1, b1)
    [relu] r1 = Relu(c1)
    [conv2] c2 = Conv<pads=[1,1,1,1]>(r1, w2)
    [norm] n2 = BatchNormalization(c2, gain, b2, b1, gain)
    [clip] r2 = Clip(n2, low, high)
    [conv3] c3 = Conv(r2, w3, b2)
    [skip] sum = Add(c3, r1)
    [pool] pooled = MaxPool<kernel_shape=[4,4], strides=[4,4]>(sum)
    [shape] shape = Shape(pooled)
    [batch] batch = Gather(shape, first)
    [join] wanted = Concat<axis=0>(batch, rest)
    [flat] flat = Reshape(pooled, wanted)
    [matmul1] m1 = MatMul(flat, w4)
    [bias] hidden = Add(m1, b4)
    [tanh] t = Tanh(hidden)
    [matmul2] m2 = MatMul(t, w5)
    [gemm] y = Gemm<transB=1>(m2, w6, b6)
}"""
WEIGHTS = {"w1": (8, 4, 3, 3), "w2": (8, 8, 3, 3), "w3": (8, 8, 1, 1), "w4": (32, 32), "w5": (32, 32), "w6": (16, 32)}
WEIGHTS |= {"b1": (8,), "b2": (8,), "b4": (32,), "b6": (16,), "gain": (8,)}
PRODUCTS = ["conv1", "conv2", "conv3", "matmul1", "matmul2", "gemm"]
INTEGER_KERNELS = ("QLinearConv", "QLinearMatMul", "QGemm", "MatMulIntegerToFloat", "DynamicQuantizeMatMul")
INTEGER_KERNELS += ("ConvInteger", "MatMulInteger", "MatMulNBits")
X = np.random.default_rng(0).normal(size=(16, 4, 8, 8)).astype(np.float32)


def net(text=NET):
    model, random = parser.parse_model(text), np.random.default_rng(1)
    for name, shape in WEIGHTS.items():
        values = random.uniform(0.5, 1, shape) if name == "gain" else random.normal(0, 0.15, shape)
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    return model


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = [{"x": X}]

    def get_next(self):
        return self.left.pop() if self.left else None


def static(**options):
    def quantise(base, new, excluded=()):
        unsigned = {"activation_type": QuantType.QUInt8, "reduce_range": True}
        quantization.quantize_static(base, new, Samples(), nodes_to_exclude=list(excluded), **unsigned | options)

    return quantise


def preprocessed(base, new, excluded=()):
    pytest.importorskip("sympy")
    quantization.quant_pre_process(base, new.with_name("prepared.onnx"), skip_symbolic_shape=True)
    static()(new.with_name("prepared.onnx"), new, excluded)


def dynamic(base, new, excluded=()):
    quantization.quantize_dynamic(base, new, weight_type=QuantType.QUInt8, nodes_to_exclude=list(excluded))


def four_bits(base, new, excluded=()):
    nbits = pytest.importorskip("onnxruntime.quantization.matmul_nbits_quantizer")  # which needs onnx-ir
    quantiser = nbits.MatMulNBitsQuantizer(onnx.load(base), block_size=16, nodes_to_exclude=list(excluded))
    quantiser.process()
    onnx.save(quantiser.model.model, new)


def half(**options):
    def convert(base, new, excluded=()):
        onnx.save(convert_float_to_float16(onnx.load(base), node_block_list=list(excluded), **options), new)

    return convert


FORMS = {
    "qdq": static(),
    "qdq-signed-per-channel": static(activation_type=QuantType.QInt8, per_channel=True),
    "operators": static(quant_format=QuantFormat.QOperator),
    "operators-per-channel": static(quant_format=QuantFormat.QOperator, per_channel=True),
    "preprocessed": preprocessed,
    "dynamic": dynamic,
    "four-bits": four_bits,
    "half": half(),
    "half-inside": half(keep_io_types=True),
}


def answers(path, optimised=None, x=X):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(optimised or "")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    fed = x.astype(np.float16) if "float16" in session.get_inputs()[0].type else x
    return np.concatenate([each.astype(np.float32).ravel() for each in session.run(None, {"x": fed})])


def integer_kernels(path, folder):
    answers(path, folder / "optimised.onnx")
    counts = operators(onnx.load(folder / "optimised.onnx", load_external_data=False))
    return sum(counts[kernel] for kernel in INTEGER_KERNELS)


def operators(model):
    return Counter(node.op_type for node in model.graph.node)


class Pair:
    def __init__(self, folder, form, model=None):
        self.form, self.base, self.new = form, folder / "base.onnx", folder / "new.onnx"
        onnx.save(model or net(), self.base)
        FORMS[form](self.base, self.new)
        self.restorer = Restorer(self.base, self.new, folder / "restoring")
        self.units = self.restorer.units
        self.products = [unit for unit in self.units if unit.has_weights]

    def error(self, restored):
        return np.abs(answers(self.restorer.trial(restored)) - answers(self.base)).max()

    def named(self, *names):
        return [unit for unit in self.units if unit.name in names]


@pytest.fixture(scope="module", params=FORMS)
def pair(request, tmp_path_factory):
    return Pair(tmp_path_factory.mktemp("pair"), request.param)


def test_the_products_with_weights_are_listed_by_the_bases_names(pair):
    assert [unit.name for unit in pair.products] == (PRODUCTS[3:5] if pair.form == "four-bits" else PRODUCTS)
    assert all(unit.added_bytes > 0 for unit in pair.products)


def test_restoring_nothing_gives_the_candidate(pair):
    assert operators(pair.restorer.model([])) == operators(onnx.load(pair.new))
    np.testing.assert_array_equal(answers(pair.restorer.trial([])), answers(pair.new))


def test_restoring_everything_gives_the_base(pair):
    model = pair.restorer.model(pair.units)
    assert pair.error(pair.units) < (2e-3 if pair.form == "half" else 1e-5)
    assert {tensor.data_type for tensor in model.graph.initializer} == {onnx.TensorProto.FLOAT, onnx.TensorProto.INT64}
    assert operators(model)["Cast"] == (3 if pair.form == "half" else 0)


def test_any_choice_gives_a_valid_model_with_the_candidates_ports_and_little_error(pair):
    random, candidate, worst = np.random.default_rng(2), onnx.load(pair.new).graph, pair.error([])
    for _ in range(8):
        chosen = [unit for unit in pair.units if random.random() < 0.5]
        assert pair.error(chosen) < 2 * worst + 2e-3
        onnx.checker.check_model(pair.restorer.trial(chosen), full_check=True)
        graph = pair.restorer.model(chosen).graph
        assert (graph.input, graph.output) == (candidate.input, candidate.output)


def test_exactly_the_products_that_stay_run_in_integer_kernels(pair, tmp_path):
    if pair.form.startswith("half"):
        pytest.skip("no integer kernels")
    others = [unit for unit in pair.units if not unit.has_weights]
    if "signed" in pair.form:  # on x86, not even the candidate has a kernel beside a signed tensor with two readers
        assert integer_kernels(pair.restorer.trial(others), tmp_path) >= integer_kernels(pair.new, tmp_path) >= 4
        return
    assert integer_kernels(pair.restorer.trial(others), tmp_path) == len(pair.products)
    for unit in pair.products:
        for also in ([], others):
            assert integer_kernels(pair.restorer.trial([unit, *also]), tmp_path) == len(pair.products) - 1, unit.name


def test_the_quantiser_accepts_the_names(pair, tmp_path):
    chosen = [unit for unit in pair.products if unit.name in ("conv2", "matmul1", "gemm")]
    FORMS[pair.form](pair.base, tmp_path / "again.onnx", node_names(chosen))
    again = Restorer(pair.base, tmp_path / "again.onnx", tmp_path / "restoring")
    left = {unit.name for unit in again.units if unit.has_weights}
    assert left == {unit.name for unit in pair.products if unit not in chosen}


def test_a_repaired_model_can_be_repaired_further(pair, tmp_path):
    chosen = [unit for unit in pair.units if not unit.has_weights or unit.name in ("conv2", "matmul2")]
    pair.restorer.save(chosen, tmp_path / "once.onnx")
    again = Restorer(pair.base, tmp_path / "once.onnx", tmp_path / "restoring")
    assert [unit.name for unit in again.units if unit.has_weights] == [u.name for u in pair.products if u not in chosen]
    np.testing.assert_allclose(answers(again.trial(again.units)), answers(pair.base), atol=2e-3)


@pytest.mark.parametrize("form", ["qdq", "operators"])
def test_a_product_that_stays_does_not_round_what_it_hands_to_a_restored_unit(form, tmp_path):
    pair = Pair(tmp_path, form)
    trial = pair.restorer.trial([unit for unit in pair.units if unit.name != "gemm"])
    assert operators(onnx.load(trial, load_external_data=False))["QuantizeLinear"] == 1
    assert len(np.unique(answers(trial)[:256])) > 250 > len(np.unique(answers(pair.new)[:256]))
    assert integer_kernels(trial, tmp_path) == 1


def test_restored_neighbours_hand_over_what_half_precision_cannot_hold(tmp_path):
    large = "[up] up = Mul(hidden, big) [down] down = Div(up, big) [tanh] t = Tanh(down)"
    text = NET.replace("[tanh] t = Tanh(hidden)", large).replace("float low", "float big = {1e9}, float low")
    pair = Pair(tmp_path, "half-inside", net(text))
    graph = pair.restorer.model(pair.named("up", "down")).graph
    assert [node.op_type for node in graph.node if "up" in node.input] == ["Div"]
    assert [numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.name == "big"] == [1e9]
    assert pair.error(pair.named("up", "down")) < 0.01


def test_unnamed_nodes_are_restored_but_never_listed(tmp_path):
    model = net()
    for node in model.graph.node:
        node.name = ""
    pair = Pair(tmp_path, "qdq", model)
    assert [unit.name for unit in pair.products] == ["c1", "c2", "c3", "m1", "m2", "y"]
    assert node_names(pair.units) == []
    assert pair.error(pair.units) < 1e-5


def test_a_branch_is_restored_whole_with_what_it_reads_from_outside(tmp_path):
    branches = """[test] yes = Greater(high, low)
        [choose] m2 = If(yes) <then_branch = a () => (float[N,32] one) { [inner] one = MatMul(t, w5) },
                               else_branch = b () => (float[N,32] other) { other = Neg(t) }>"""
    pair = Pair(tmp_path, "half-inside", net(NET.replace("[matmul2] m2 = MatMul(t, w5)", branches)))
    assert pair.error(pair.named("inner")) < 0.01
    assert pair.error([unit for unit in pair.units if unit.name != "inner"]) < 0.01
    assert pair.error(pair.units) < 1e-5


def test_a_base_of_an_older_opset_is_converted(tmp_path):
    pair = Pair(tmp_path, "qdq")
    older = NET.replace('"": 17', '"": 10').replace("Clip(n2, low, high)", "Clip<min=0.0, max=6.0>(n2)")
    onnx.save(net(older), tmp_path / "older.onnx")
    restorer = Restorer(tmp_path / "older.onnx", pair.new, tmp_path / "older")
    np.testing.assert_allclose(answers(restorer.trial(restorer.units)), answers(pair.base), atol=1e-5)


def test_graphs_that_share_no_tensors_are_refused_with_the_missing_names(tmp_path):
    pair = Pair(tmp_path, "operators", net(NET.replace(", float[N,32] hidden", "")))
    renamed = onnx.compose.add_prefix(onnx.load(pair.new), "other/", rename_inputs=False, rename_outputs=False)
    onnx.save(renamed, pair.new)
    with pytest.raises(CaseError, match=r"lacks these tensors: c1, c2, c3, m1, m2\. Give as the base"):
        Restorer(pair.base, pair.new, tmp_path / "again")
    onnx.save(net(), pair.new)
    with pytest.raises(CaseError, match="only one of them has these outputs: hidden"):
        Restorer(pair.base, pair.new, tmp_path / "third")


def test_a_trial_holds_no_large_weights_and_a_saved_model_holds_its_own(tmp_path):
    pair = Pair(tmp_path, "qdq")
    assert pair.restorer.trial(pair.units).stat().st_size < pair.base.stat().st_size / 3
    assert pair.restorer.save(pair.units, tmp_path / "out/model.onnx") == list((tmp_path / "out").iterdir())
    np.testing.assert_allclose(answers(tmp_path / "out/model.onnx"), answers(pair.base), atol=1e-5)


def test_external_weights_are_saved_beside_the_model(tmp_path):
    pair = Pair(tmp_path, "qdq")
    onnx.save(net(), pair.base, save_as_external_data=True, location="base.data")
    restorer = Restorer(pair.base, pair.new, tmp_path / "external")
    for chosen in (restorer.units, restorer.units[:3]):
        files = restorer.save(chosen, tmp_path / "out/model.onnx")
        assert files == sorted((tmp_path / "out").iterdir()) and len(files) == 2
        np.testing.assert_array_equal(answers(files[0]), answers(restorer.trial(chosen)))


def test_signed_products_that_read_one_restored_tensor_all_get_integer_kernels(tmp_path):
    twice = "[query] q = MatMul(t, w5) [key] k = MatMul(t, w4) [both] m2 = Mul(q, k)"
    pair = Pair(tmp_path, "qdq-signed-per-channel", net(NET.replace("[matmul2] m2 = MatMul(t, w5)", twice)))
    trial = pair.restorer.trial([unit for unit in pair.units if unit.name not in ("query", "key")])
    assert integer_kernels(trial, tmp_path) == 2
    assert np.abs(answers(trial) - answers(pair.base)).max() < pair.error([])


def test_a_cast_from_half_to_half_is_left_out(tmp_path):
    idle = "[cast] same = Cast<to=1>(hidden) [tanh] t = Tanh(same)"
    pair = Pair(tmp_path, "half-inside", net(NET.replace("[tanh] t = Tanh(hidden)", idle)))
    assert "cast" in {node.name for node in onnx.load(pair.new).graph.node}
    assert "cast" not in {node.name for node in pair.restorer.model(pair.named("bias")).graph.node}
    assert pair.error(pair.named("bias")) < 0.01
