"""The emulation of rounding, on the real CPU provider."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from modeltests.accuracy.calibration import formats
from modeltests.accuracy.calibration.bounds import excess
from modeltests.accuracy.calibration.emulator import Emulator
from modeltests.accuracy.calibration.task import calibrate
from modeltests.accuracy.nodes import checker
from modeltests.backends.ort.types import with_types
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.common.errors import CaseError
from modeltests.results.calibration import PRECISIONS
from modeltests.results.tolerances import Tolerances
from modeltests.worker.fp16 import convert
from modeltests.worker.graphs import Graph
from modeltests.worker.tasks import Calibrate, Reference
from tests.support import evaluator_provider, models
from tests.support.networks import drawn, network, outputs_of, write_network

X = drawn(0, 8, 64)
PORTS = "g (float[8,64] x) => (float[8,64] y)"
PRODUCT = f"{PORTS} {{ y = MatMul(x, w0) }}"
WRAPPED = {
    "subgraph": f"""{PORTS} <bool yes = {{1}}> {{ y = If (yes) <
        then_branch = a () => (float[8,64] p) {{ p = MatMul(x, w0) }},
        else_branch = b () => (float[8,64] q) {{ q = Neg(x) }}> }}""",
    "loop": f"""{PORTS} <int64 once = {{1}}> {{ y = Loop (once, "", x) <
        body = b (int64 i, bool go, float[8,64] v) => (bool again, float[8,64] r) {{
            again = Identity(go) \n r = MatMul(v, w0) }}> }}""",
    "function": f"""{PORTS} {{ y = local.Product(x, w0) }}
        <domain: "local", opset_import: ["": 17]> Product (a, b) => (c) {{ c = MatMul(a, b) }}""",
    "weight as input": "g (float[8,64] x, float[64,64] w0) => (float[8,64] y) { y = MatMul(x, w0) }",
}


def emulator(folder, text, precision):
    model = network(text)
    model.opset_import.append(onnx.helper.make_opsetid("local", 1))
    graph = Graph(models.write_case(folder, model) / "model.onnx", folder / "graph", inline=True)
    return Emulator(with_types(graph.whole(), graph.folder), graph.folder, PRECISIONS[precision])


def calibration(case, precision, *, source="stored", overflows=False):
    (folder := case / "scratch").mkdir()
    reference = Reference((case / "test_data_set_0",), source)
    return calibrate(
        Calibrate(case / "model.onnx", reference, Tolerances(), PRECISIONS[precision], folder, overflows), len
    )


@pytest.mark.parametrize("terms", [16, 1024])
def test_sums_in_fp16_are_emulated_as_a_kernel_makes_them(tmp_path, terms):
    x, w = drawn(0, 32, terms), drawn(1, terms, 32)
    model = models.parse(f"g (float[32,{terms}] x) => (float[32,32] y) {{ y = MatMul(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    real = np.zeros((32, 32), np.float16)
    for column, row in zip(x.T.astype(np.float16), w.astype(np.float16), strict=True):
        real += np.outer(column, row)
    usual, narrow = (
        Emulator(with_types(model, tmp_path), tmp_path, replace(PRECISIONS["fp16"], lowered_sums=each))
        for each in (False, True)
    )
    off_by = [rms(real - x @ w) / rms(each.draw({"x": x}, 1)[0] - x @ w) for each in (usual, narrow)]
    assert 1 / 1.6 < off_by[1] < 1.6 < off_by[0]


@pytest.mark.parametrize(
    ("operator", "attributes", "first", "second", "bits"),
    [
        ("MatMul", {}, (0, 512), (), 7),
        ("MatMul", {}, (), (4, 512, 2), 7),
        ("MatMul", {}, (0, 0), (0, 0), 9),
        ("Gemm", {"transB": 1}, (), (2, 512), 7),
        ("Gemm", {}, (), (2, 512), 11),
        ("Conv", {}, (), (9999, 128, 2, 2), 7),
        ("ConvTranspose", {"strides": [2, 2]}, (), (512, 1, 2, 2), 7),
        ("Add", {}, (512,), (512,), 11),
    ],
)
def test_the_terms_of_a_sum_are_counted_along_the_right_axes(operator, attributes, first, second, bits):
    node = onnx.helper.make_node(operator, ["a", "b"], ["y"], **attributes)
    assert formats.sums(node, {"a": first, "b": second}, formats.FP16).bits == bits


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def as_half(values):
    return values.astype(np.float16).astype(np.float32)


def test_the_first_draw_rounds_as_fp16_does_down_to_its_subnormals(tmp_path):
    x = X * np.logspace(-8, 3, 64, dtype=np.float32)
    (y,) = emulator(tmp_path, f"{PORTS} {{ y = Neg(x) }}", "fp16").draw({"x": x}, 0)
    steps = np.spacing(np.abs(x).astype(np.float16)).astype(np.float32)
    assert np.array_equal(as_half(y), y) and (np.abs(y + x) <= steps).all() and (y == as_half(-x)).mean() > 0.7


@pytest.mark.parametrize("text", [PRODUCT, *WRAPPED.values()], ids=["plain", *WRAPPED])
def test_every_draw_has_the_size_of_tf32s_own_error_wherever_the_product_lies(tmp_path, text):
    emulated, w = emulator(tmp_path, text, "tf32"), drawn(10, 64, 64) / 8
    np.testing.assert_allclose(exact := emulated.exact({"x": X})[0], X @ w, atol=1e-5)
    errors = [(emulated.draw({"x": X}, number)[0] - exact).ravel() for number in range(4)]
    assert all(0.6 < rms(error) / rms(as_half(X) @ as_half(w) - X @ w) < 1.7 for error in errors)


def test_draws_are_independent_and_repeatable(tmp_path):
    emulated = emulator(tmp_path, PRODUCT, "tf32")
    errors = [(emulated.draw({"x": X}, number)[0] - emulated.exact({"x": X})[0]).ravel() for number in (*range(8), 0)]
    assert np.array_equal(errors[0], errors[-1]) and np.abs(np.corrcoef(errors[:-1]) - np.eye(8)).mean() < 0.25


@pytest.mark.parametrize("precision", PRECISIONS)
def test_masks_and_indices_that_are_held_in_floats_stay_exact(tmp_path, precision):
    x = np.arange(512, dtype=np.float32).reshape(8, 64) % 100
    emulated = emulator(tmp_path, f"{PORTS} {{ y = Add(x, x) }}", precision)
    assert all(np.array_equal(emulated.draw({"x": x}, number)[0], 2 * x) for number in range(8))


def test_coarser_formats_have_larger_errors(tmp_path):
    found = {name: calibration(write_network(tmp_path / name), name) for name in PRECISIONS}
    fp32, tf32, fp16, bf16 = (each.bounds["test_data_set_0"][0].rms_error for each in found.values())
    assert 50 * fp32 < tf32 < fp16 < bf16 / 4
    assert [each.precision for each in found.values()] == ["FP32", "TF32", "FP16", "BF16"]


def test_what_the_conversion_leaves_in_fp32_is_not_rounded_to_fp16(tmp_path):
    summed = f"{PORTS} <int64 axis = {{1}}> {{ y = CumSum(x, axis) }}"
    assert calibration(write_network(tmp_path, summed), "fp16").precision == "FP32"


def test_an_overflow_is_found_only_in_the_output_that_it_reaches(tmp_path):
    text = """g (float[8,64] x) => (float[8,64] y, float[8,64] z) <float k = {500}> {
        big = Mul(x, k) \n square = Mul(big, big) \n y = Sqrt(square) \n z = Neg(big) }"""
    found = calibration(write_network(tmp_path, text), "fp16", overflows=True)
    assert [bound.overflows for bound in found.bounds["test_data_set_0"]] == [True, False]


@pytest.mark.parametrize(
    ("factor", "source", "widened"), [(1.0005, "stored", 1), (1.0005, "cpu", 0), (1.01, "stored", 0)]
)
def test_stored_outputs_widen_a_bound_only_up_to_a_limit(tmp_path, factor, source, widened):
    plain = calibration(write_network(tmp_path / "plain"), "fp32")
    off = calibration(write_network(tmp_path / "off", change=lambda y: y * np.float32(factor)), "fp32", source=source)
    assert (off.bounds != plain.bounds) == widened and off.reproduces_reference == (factor < 1.001)


@pytest.mark.parametrize("node", ["RandomNormalLike(x)", "Dropout <seed = 0> (x, half, training)"])
def test_a_random_model_is_refused(tmp_path, node):
    text = f"{PORTS} <float half = {{0.5}}, bool training = {{1}}> {{ y = {node} }}"
    with pytest.raises(CaseError, match="change from run to run"):
        calibration(write_network(tmp_path, text), "fp16")


def test_a_convolution_with_few_channels_has_a_bound_that_tf32_still_fits(tmp_path):
    text = "g (float[8,1,64,1] x) => (float[8,1,64,1] y) { y = Conv <pads = [4, 0, 4, 0]> (x, k) }"
    model, k, x = models.parse(text), drawn(1, 1, 1, 9, 1), X.reshape(8, 1, 64, 1)
    model.graph.initializer.append(onnx.numpy_helper.from_array(k, "k"))
    (y,) = outputs_of(model, x)
    (bound,) = calibration(models.write_case(tmp_path, model, ([x], [y])), "tf32").bounds["test_data_set_0"]
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(as_half(k), "k"))
    assert 0.4 < excess(y.ravel(), outputs_of(model, as_half(x))[0].ravel(), bound.bands).share < 1


def test_log_softmax_may_lose_the_last_bit_of_large_exact_inputs(tmp_path):
    x = np.float32([[10000, 10001, 10002, 10003]])
    (y,) = outputs_of(model := models.parse("g (float[1,4] x) => (float[1,4] y) { y = LogSoftmax(x) }"), x)
    (bound,) = calibration(models.write_case(tmp_path, model, ([x], [y])), "tf32").bounds["test_data_set_0"]
    as_cuda = x - (x.max() + np.log(np.exp(x - x.max()).sum()))
    assert excess(y[0], as_cuda[0], bound.bands).share < 1 < excess(y[0], y[0] + 0.01, bound.bands).share


def test_a_distance_that_is_small_only_beside_the_largest_value_is_not_allowed_for(tmp_path):
    """The CPU provider of the build under test may be what is wrong."""
    x = np.float32([[500, 0.5, 0.5, 0.5]])
    found = calibration(models.write_case(tmp_path, models.DOUBLE, ([x], [2 * x + np.float32(0.3)])), "fp32")
    assert not found.reproduces_reference and found.bounds["test_data_set_0"][0].bands[0].atol < 0.01


# As in T5: log(2) / log(16) * 8 is 2 in FP32 and in FP16, but any other error takes it into the next bucket.
BUCKETS = f"""{PORTS} <float eight = {{8}}, float log16 = {{2.7725887}}, int64[64] distance = {{{"16, " * 63} 16}}> {{
    far = Cast <to = 1> (distance) \n ratio = Div(far, eight) \n log = Log(ratio) \n share = Div(log, log16)
    place = Mul(share, eight) \n bucket = Cast <to = 7> (place) \n rows = Gather(w0, bucket)
    y = MatMul(x, rows) }}"""


def test_indices_that_come_from_constants_are_rounded_only_as_hardware_does(tmp_path):
    (bound,) = calibration(write_network(tmp_path, BUCKETS), "fp16").bounds["test_data_set_0"]
    assert 0 < bound.max_error < 0.01 * bound.largest


def test_a_node_is_judged_on_the_indices_that_the_target_computed(tmp_path, monkeypatch):
    """onnx's evaluator is the target, since it really computes in FP16."""
    convert(write_network(tmp_path, BUCKETS) / "model.onnx", half := tmp_path / "half.onnx")
    monkeypatch.setattr(
        "modeltests.worker.parts.open_part",
        lambda request, path, _, **__: evaluator_provider.Session(replace(request, model=path)),
    )
    nodes = checker.NodeChecker(SessionRequest(half, TARGETS["cpu"], tmp_path), PRECISIONS["fp16"])
    passed = {each.tensor: each.judged and not each.message for each in nodes.findings({"x": X})}
    assert passed["bucket"] and all(passed.values())
