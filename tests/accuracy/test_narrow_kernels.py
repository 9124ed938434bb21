"""Kernels that round more than their types say: their bounds explain that, and still catch a fault."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from modeltests.accuracy.calibration.bounds import excess, fit
from modeltests.accuracy.calibration.draws import Draws
from modeltests.accuracy.calibration.emulator import Emulator
from modeltests.accuracy.calibration.formats import FP32
from modeltests.accuracy.calibration.judging import Bounds, check_calibrated
from modeltests.accuracy.reference.answers import summarise_answer
from modeltests.backends.ort.types import with_types
from modeltests.gate.answers import changed_answer
from modeltests.results.calibration import PRECISIONS, Role
from modeltests.results.records import OutputCheck, Rounding
from modeltests.results.tolerances import Tolerance, Tolerances
from tests.support import models, runs
from tests.support.networks import drawn, wrong_weight
from tests.support.single_nodes import Chance, node_of


def model_of(nodes, x, weights, outputs=("y",), opset=21):
    port = helper.make_tensor_value_info("x0", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    results = [helper.make_tensor_value_info(name, port.type.tensor_type.elem_type, None) for name in outputs]
    constants = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "g", [port], results, constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def one_node(operator, inputs, outputs=("y",), opset=21, **attributes):
    weights = {f"x{position}": value for position, value in enumerate(inputs) if position and value is not None}
    return model_of([node_of(operator, inputs, outputs, **attributes)], inputs[0], weights, outputs, opset)


def run(model, x):
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(
        None, {"x0": x}
    )


def emulator(model, folder, precision="fp32"):
    return Emulator(with_types(model, folder), folder, PRECISIONS[precision])


def measure(emulated, x, got):
    """Hold a first output to its bound."""
    exact = emulated.exact({"x0": x})[0]
    draws = Draws({"y": exact}, lambda *how: {"y": emulated.draw({"x0": x}, *how)[0]}, {"y": Tolerance()})
    return excess(exact.ravel(), got.ravel(), draws.bound("y", emulated.output_formats[0]).bands)


# Every 32nd value is large, as in a language model, and coarsens the steps of its block.
SPIKY = drawn(0, 2, 4, 112) * np.where(np.arange(112) % 32, 1, 20).astype(np.float32)


def n_bits(level=4, opset=21):
    inputs = [SPIKY, Chance(0).bytes(48, 4, 16), Chance(1).scales(48, 4)]
    return one_node("com.microsoft.MatMulNBits", inputs, opset=opset, K=112, N=48, block_size=32, accuracy_level=level)


def dequantised(kind, scales, **attributes):
    weights = Chance(0).integers(-8, 8, 112, 48, dtype=helper.tensor_dtype_to_np_dtype(kind))
    nodes = [
        helper.make_node("DequantizeLinear", ["x1", "x2"], ["w"], **attributes),
        helper.make_node("MatMul", ["x0", "w"], ["y"]),
    ]
    return model_of(nodes, SPIKY, {"x1": weights, "x2": Chance(1).scales(*scales)})


def tied():
    nodes = [
        helper.make_node("Transpose", ["x1"], ["turned"]),
        helper.make_node("DequantizeLinear", ["turned", "x2", "x3"], ["w"]),
        helper.make_node("MatMul", ["x0", "w"], ["y"]),
    ]
    return model_of(nodes, SPIKY, {"x1": Chance(0).bytes(48, 112), "x2": Chance(1).scales(), "x3": np.array(128, "B")})


INT8_INSIDE = {
    "tied to the embeddings": tied(),
    "asked for": n_bits(),
    "asked for, in an older opset": n_bits(opset=14),
    "fused from blocks": dequantised(TensorProto.INT4, (4, 48), axis=0, block_size=32),
    "fused from columns": dequantised(TensorProto.INT8, (48,), axis=1),
}


@pytest.mark.parametrize("name", INT8_INSIDE)
def test_an_input_that_is_rounded_to_int8_has_the_error_that_is_emulated(tmp_path, name):
    emulated, (y,) = emulator(INT8_INSIDE[name], tmp_path), run(INT8_INSIDE[name], SPIKY)
    assert emulated.coarsest.name == "INT8" and 0.5 < measure(emulated, SPIKY, y).ratio < 1.5
    assert measure(emulated, SPIKY, y * np.float32(1.1)).share > 1


def test_an_if_is_not_taken_for_the_product_that_makes_its_output(tmp_path):
    model = n_bits()
    branch = helper.make_graph(model.graph.node, "branch", [], model.graph.output)
    del model.graph.node[:]
    model.graph.initializer.append(numpy_helper.from_array(np.array(True), "taken"))
    model.graph.node.append(helper.make_node("If", ["taken"], ["y"], then_branch=branch, else_branch=branch))
    emulated, (y,) = emulator(model, tmp_path), run(n_bits(), SPIKY)
    assert emulated.coarsest.name == "INT8" and 0.5 < measure(emulated, SPIKY, y).ratio < 1.5


def test_other_products_keep_their_bounds(tmp_path):
    assert emulator(n_bits(level=0), tmp_path).coarsest == FP32
    assert emulator(INT8_INSIDE["fused from blocks"], tmp_path, "tf32").coarsest.name == "TF32"
    quantised = dequantised(TensorProto.INT8, (48,), axis=1)
    quantised.graph.initializer.append(numpy_helper.from_array(np.array(0.1, np.float32), "step"))
    quantised.graph.node[1].input[0] = "back"
    quantised.graph.node.insert(0, helper.make_node("QuantizeLinear", ["x0", "step"], ["bytes"]))
    quantised.graph.node.insert(1, helper.make_node("DequantizeLinear", ["bytes", "step"], ["back"]))
    assert emulator(quantised, tmp_path).coarsest.name == "FP32"


def test_such_models_pass_whole_and_node_by_node_unless_a_weight_is_wrong(cli, suite, tmp_path):
    names = ("asked for", "fused from blocks", "tied to the embeddings")
    for name in names:
        models.write_case(suite / name.split()[0], onnx.shape_inference.infer_shapes(INT8_INSIDE[name]))
    sound = cli.validate(suite, "--deep")
    assert sound.code == 0, sound.text
    wrong = cli.validate(suite, env=wrong_weight(tmp_path / "fault", "x2", "onnx.numpy_helper.np.float32(1.05)"))
    assert [wrong.result(name.split()[0])["status"] for name in names] == ["mismatch"] * 3


@pytest.mark.parametrize("seed", range(12))
def test_a_recurrent_node_gives_the_same_outputs_a_step_at_a_time(tmp_path, seed):
    chance = Chance(seed)
    operator, gates = [("RNN", 1), ("GRU", 3), ("LSTM", 4)][seed % 3]
    direction, count = chance.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    inputs = [chance.floats(5, 3, 2), chance.floats(count, 4 * gates, 2), chance.floats(count, 4 * gates, 4)]
    inputs += [chance.maybe(chance.floats(count, 8 * gates)), chance.maybe(np.int32([5, 2, 0]))]
    inputs.append(chance.maybe(chance.floats(count, 3, 4)))
    outputs, activations = ["y", "h"], None
    if operator == "LSTM":
        inputs += [chance.maybe(chance.floats(count, 3, 4)), chance.maybe(chance.floats(count, 12))]
        outputs.append("c")
    if operator == "GRU":
        activations = ["Sigmoid", "Relu", "Sigmoid", "Tanh"][: 2 * count]
    model = one_node(operator, inputs, outputs, hidden_size=4, direction=direction, activations=activations)
    stepped = emulator(model, tmp_path, "fp16").exact({"x0": inputs[0]})
    assert "Scan" in {node.op_type for node in onnx.load(tmp_path / "emulated.onnx").graph.node}
    for got, want in zip(stepped, run(model, inputs[0]), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5, rtol=1e-5, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_gru_with_a_long_memory_may_round_its_state_at_each_step(tmp_path, dtype):
    """The kernel is imitated: it computes a step in FP32 from FP16 values, and stores the state in FP16."""
    x, w, r, bias = drawn(0, 400, 2, 8) + 1, drawn(1, 1, 48, 8) / 4, drawn(2, 1, 48, 16) / 8, np.zeros((1, 96))
    bias[0, :16] = 6  # the update gate keeps nearly all of the state
    inputs = [each.astype(np.float16).astype(dtype) for each in (x, w, r, bias)]
    x, w, r, bias = (each.astype(np.float32) for each in inputs)
    states = [np.zeros((2, 16), np.float16)]
    for step in x @ w[0].T + bias[0, :48]:
        old = states[-1].astype(np.float32)
        keep, reset = np.split(1 / (1 + np.exp(-step[:, :32] - old @ r[0, :32].T)), 2, axis=1)
        states.append((keep * old + (1 - keep) * np.tanh(step[:, 32:] + reset * old @ r[0, 32:].T)).astype(np.float16))
    y = np.float32(states[1:])
    emulated = emulator(one_node("GRU", inputs, hidden_size=16), tmp_path, "fp16" if dtype is np.float32 else "fp32")
    assert 0.3 < measure(emulated, inputs[0], y).ratio < 2 and measure(emulated, inputs[0], y * 1.03).share > 1


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize(("dtype", "lead", "fault"), [(np.float32, 19, 1e-4), (np.float64, 39, 1e-12)])
def test_a_tiny_loss_has_the_error_of_a_sum_near_one(tmp_path, reduction, dtype, lead, fault):
    x = drawn(0, 64, 5).astype(dtype)
    x[:, 0] += lead
    true = np.log1p(np.exp(x[:, 1:].astype(float) - x[:, :1]).sum(axis=1))
    true = np.asarray({"none": true, "mean": true.mean(), "sum": true.sum()}[reduction], dtype)
    model = one_node("SoftmaxCrossEntropyLoss", [x, np.zeros(64, np.int64)], reduction=reduction)
    emulated = emulator(model, tmp_path)
    assert measure(emulated, x, true).share < 1 < measure(emulated, x, true + dtype(fault)).share


@pytest.mark.parametrize(
    ("ratio", "text"),
    [
        (1.7e38, "FP32 rounding does not explain the error"),
        (123456.0, "the error is 120,000 times what FP32 rounding explains"),
        (3e-7, "FP32 rounding explains the error"),
    ],
)
def test_a_ratio_is_given_only_where_it_means_something(ratio, text):
    assert str(Rounding("FP32", explained=ratio < 1, decided=True, ratio=ratio)) == text


def test_no_ratio_is_recorded_for_an_output_that_rounding_cannot_move():
    zeros = np.zeros(4, np.float32)
    bounds = Bounds("FP32", {"y": fit(zeros, [zeros] * 4, 2.0**-19, FP32.tiny)}, Role.BOUND_ONLY)
    (check,) = check_calibrated("data", {"y": zeros}, {"y": zeros + 2}, Tolerances(), bounds)
    assert not check.passed and check.rounding.ratio is None and "times" not in check.message


@pytest.mark.parametrize(("precision", "changed"), [("INT8", False), ("FP16", True)])
def test_a_gate_allows_for_an_input_that_a_new_build_rounds_to_int8(precision, changed):
    rounding = Rounding(precision, explained=True, decided=True, predicted_rms=0.01)
    check = OutputCheck("seed_0", "y", 0.0, 0.0, 0, 1, 0.0, 0.0, weak=False, rounding=rounding)
    before, after = (
        runs.result("net").updated(outputs=[check], answers=[summarise_answer("seed_0", "y", "same", y, jumps=False)])
        for y in (drawn(0, 64, 64), drawn(0, 64, 64) + drawn(1, 64, 64) / 100)
    )
    assert bool(changed_answer(before, after)) is changed
