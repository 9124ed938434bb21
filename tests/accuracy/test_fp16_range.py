"""Which nodes FP16 would spoil, and the CPU's emulation of that. onnx's evaluator really computes in FP16."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from modeltests.accuracy.fp16.emulation import emulate, first_overflow
from modeltests.accuracy.fp16.risks import at_risk
from modeltests.accuracy.fp16.task import convert_to_fp16
from modeltests.worker.fp16 import convert, open_graph
from modeltests.worker.tasks import ConvertToFp16
from tests.support import models
from tests.support.fake_gpu import FakeGpu

X = np.float32([[1, 2, 3, 4]])
SQUARE = "s = Mul(x, x) \n r = Sqrt(s) \n y = Tanh(r)"
MASKED = "on = Greater(x, limit) \n off = Cast <to = 1> (on) \n mask = Mul(off, fill) \n"
ATTENDS = f"{MASKED} a = Add(x, mask) \n b = Add(a, mask) \n y = Softmax(b)"
SQUARES = "p = Pow(x, two) \n m = ReduceMean <axes = [-1]> (p) \n v = Add(m, eps) \n r = Sqrt(v) \n"
FUSED, UNFUSED = f"{SQUARES} n = Div(x, r) \n y = Mul(n, two)", f"{SQUARES} n = Div(two, r) \n y = Mul(x, n)"
CONSTANTS = "float two = {2}, float eps = {1e-12}, float fill = {-1e30}, float limit = {2.5}, float huge = {1e6}"


def write(folder, body):
    text = f"g (float[1,4] x) => (float[1,4] y) <{CONSTANTS}, float[4] ones = {{1, 1, 1, 1}}> {{ {body} }}"
    return models.write_case(folder, text) / "model.onnx"


def run(model, x):
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, {"x": x})[0]


RISKS = {
    "small squares": (SQUARE, X, ""),
    "large squares": (SQUARE, 100 * X, "s r"),
    "squares with no headroom": (SQUARE, 60 * X, "s r"),
    "a large weight": ("q = Div(x, huge) \n y = Tanh(q)", 1000 * X, "q"),
    "tiny values": ("q = Mul(x, eps) \n s = Sign(q) \n y = Tanh(s)", X, "q s"),
    "an epsilon that is swamped": (UNFUSED, X, ""),
    "an epsilon that counts": (UNFUSED, 0 * X, "v r n y"),
    "a tiny divisor": ("s = Mul(x, x) \n y = Log(s)", np.float32([[1e-5, 1, 2, 3]]), "s y"),
    "a mask": (ATTENDS, X, ""),
    "a row that is all masked": (ATTENDS, X + 3, "mask a b y"),
    "a mask times zero": (f"{MASKED} a = Add(mask, mask) \n y = Mul(a, off)", X, "mask a y"),
    "a fill that is a factor": ("q = Mul(x, fill) \n y = Relu(q)", X, "q y"),
    "inside a norm": ("n = LayerNormalization(x, ones) \n y = Tanh(n)", 100 * X, "n"),
    "an index": (
        "n = Size(x) \n f = Cast <to = 1> (n) \n l = Log(f) \n i = Cast <to = 7> (l) \n"
        "g = Gather <axis = 1> (x, i) \n y = Add(x, g)",
        X,
        "f l i",
    ),
}


@pytest.mark.parametrize("body, x, expected", RISKS.values(), ids=list(RISKS))
def test_only_the_nodes_at_risk_stay_in_fp32_and_the_answer_survives(tmp_path, body, x, expected):
    source, half = write(tmp_path, body), tmp_path / "half.onnx"
    kept = at_risk(open_graph(source, tmp_path), [{"x": x}])
    assert list(kept) == expected.split()
    convert(source, half, kept)
    onnx.checker.check_model(half, full_check=True)
    with np.errstate(over="ignore"):
        (y,) = ReferenceEvaluator(onnx.load(half)).run(None, {"x": x})
    np.testing.assert_allclose(y, run(source, x), rtol=5e-3)


def test_the_emulation_rounds_after_every_node_though_the_cpu_optimises(tmp_path):
    convert(write(tmp_path, "s = Mul(x, x) \n t = Add(s, limit) \n y = Sub(t, s)"), half := tmp_path / "half.onnx")
    x = np.float32([[0.1, 33.3, 77.7, 300]])
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(onnx.load(half)).run(None, {"x": x})
    np.testing.assert_array_equal(run(emulate(half, tmp_path / "emulated"), x), expected, strict=True)
    assert np.isnan(expected[0, 3]) and emulate(tmp_path / "model.onnx", tmp_path / "none") is None


@pytest.mark.parametrize(
    "body, x, named",
    [(UNFUSED, 100 * X, "'p' (Pow) reaches 1.6e+05"), (FUSED, 100 * X, ""), (ATTENDS, X, ""), (ATTENDS, X + 3, "'b'")],
    ids=["a norm", "a norm that a GPU fuses", "a mask", "a row that is all masked"],
)
def test_the_emulation_spoils_an_answer_only_where_a_gpu_would_and_names_the_node(tmp_path, body, x, named):
    convert(source := write(tmp_path, body), half := tmp_path / "half.onnx")
    assert np.allclose(run(emulate(half, tmp_path / "emulated"), x), run(source, x), rtol=5e-3) != bool(named)
    found = first_overflow(half, tmp_path / "walked", {"x": x})
    assert found.startswith(named) and bool(found) == bool(named)


NORMS = {
    "a plain one": FUSED,
    "a positive axis": FUSED.replace("[-1]", "[1]"),
    "the first axis": FUSED.replace("[-1]", "[0]"),
    "no scale": FUSED.replace("Mul(n, two)", "Tanh(n)"),
    "a root that is read again": FUSED.replace("y = Mul(n, two)", "z = Mul(n, two) \n y = Add(z, r)"),
    "a reciprocal": UNFUSED,
}


@pytest.mark.parametrize("body", NORMS.values(), ids=list(NORMS))
def test_the_emulation_spares_the_squares_of_a_norm_only_if_the_runtime_fuses_it(tmp_path, body):
    source, settings = write(tmp_path, body.replace("n, two", "n, ones")), onnxruntime.SessionOptions()
    settings.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(source, settings, providers=["CPUExecutionProvider"])
    is_fused = any("LayerNorm" in node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node)
    convert(source, half := tmp_path / "half.onnx")
    assert np.allclose(run(emulate(half, tmp_path / "emulated"), 100 * X), run(source, 100 * X), 5e-3) == is_fused


HALF = "h = Cast <to = 10> (x) \n {} \n f = Cast <to = 1> (i) \n"
PRODUCT = "p = MatMul(f, ones) \n y = Mul(x, p)"
SUPPLIED = {
    "a lookup in FP16": (HALF.format("i = Identity(h)") + "y = Tanh(f)", True, []),
    "a sum in FP16": (HALF.format("i = Add(h, h)") + PRODUCT, True, []),
    "all in FP16": (HALF.format("i = Add(h, h)") + "y = Identity(f)", False, []),
    "one product in FP16": (
        HALF.format("t = Transpose(h) \n i = MatMul(t, h)") + "g = MatMul(x, f) \n y = MatMul(g, f)",
        False,
        ["as it is supplied, FP16 is used for only 1 of its 3 products"],
    ),
    "no product that can be": (
        "a = Tanh(x) \n b = Tanh(a) \n c = Tanh(b) \n d = Tanh(c) \n f = Mul(d, huge) \n" + PRODUCT,
        True,
        ["once it is converted, FP16 is used for only 0 of its 1 product"],
    ),
}


@pytest.mark.parametrize("body, is_converted, warnings", SUPPLIED.values(), ids=list(SUPPLIED))
def test_a_little_fp16_does_not_let_a_model_run_in_fp32_unsaid(tmp_path, body, is_converted, warnings):
    source, half = write(tmp_path, body), tmp_path / "half.onnx"
    np.savez(data := tmp_path / "test_data_0.npz", x=X)
    made = convert_to_fp16(ConvertToFp16(source, half, (data,)), print)
    assert (made.model, made.warnings) == (half if is_converted else source, warnings)
    np.testing.assert_allclose(run(made.model, X), run(source, X), rtol=5e-3)


def test_a_run_lists_what_it_kept_bounds_the_mixed_model_and_leaves_an_fp16_model_alone(cli, suite, tmp_path):
    gpu, x = FakeGpu(tmp_path / "gpu"), 100 * X
    for name, error in (("right", 1), ("wrong", 1.02)):
        write(suite / name, "s = Mul(x, x) \n r = Sqrt(s) \n y = Div(r, limit)")
        models.write_case(suite / name, onnx.load(suite / name / "model.onnx"), ([x], [x / np.float32(2.5 * error)]))
    convert(write(tmp_path, SQUARE), supplied := tmp_path / "supplied.onnx", ["s"])
    models.write_case(suite / "supplied", onnx.load(supplied), ([X], [np.tanh(X)]))
    done = cli.validate(suite, "--diagnose-budget", 0, targets="cuda-fp16", env=gpu.env)
    assert done.statuses == {"right": "pass", "wrong": "mismatch", "supplied": "pass"}
    assert [each["node"] for each in done.result("right")["kept_in_fp32"]] == ["s", "r"]
    words = "kept 2 nodes in FP32"
    assert words in done.out and (cli.folder / "report.html").read_text().count(words) == 2
    assert not done.result("supplied")["kept_in_fp32"]
    assert str(suite / "supplied/model.onnx") in json.dumps(gpu.sessions())


def test_a_cpu_provider_that_cannot_run_the_model_does_not_fail_the_target(cli, suite, tmp_path):
    gpu = FakeGpu(tmp_path / "gpu")
    site = gpu.folder / "sitecustomize.py"
    site.write_text(
        site.read_text().replace("self.is_probe = probe", "self.is_probe = probe; assert 'cut-' not in path")
    )
    result = cli.validate(models.good(suite), targets="cuda-fp16", env=gpu.env).result("suite")
    assert result["status"] == "pass" and "which nodes would overflow" in result["warnings"][0]
