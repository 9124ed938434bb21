"""The evaluator: whole models, their bodies, its budget, and its opinion of single nodes."""

import tracemalloc

import numpy as np
import onnx
import pytest

from modeltests.accuracy.nodes import checker
from modeltests.accuracy.reference import evaluator, known_faults
from modeltests.accuracy.reference.budget import Budget
from modeltests.accuracy.reference.definitions import NoOpinion
from modeltests.accuracy.reference.evaluator import Evaluator, NoAnswer
from modeltests.accuracy.reference.onnx_reference import OnnxReference
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.results.calibration import PRECISIONS
from tests.support import models
from tests.support.networks import drawn, network, outputs_of, with_weights

X = drawn(0, 8, 64)
OPEN_CAST = """g (float[8,64] x) => (float[8,64] y) <float big = {1e30}> {
    a = Mul(x, big) \n open = Cast <to = 6> (a) \n y = Cast <to = 1> (open) }"""
BODIES = {
    "if": (
        3,
        """g (float[8,64] x) => (float[8,64] y) { no = Constant <value = bool {0}> () \n t = Tanh(x)
        y = If (no) <then_branch = a () => (float[8,64] p) { e = Exp(t) \n p = Neg(e) },
                     else_branch = b () => (float[8,64] q) { q = MatMul(t, w0) }> }""",
    ),
    "loop": (
        4,
        """g (float[8,64] x) => (float[8,64] y, float[?,8,64] all)
        <int64 most = {9}, int64 last = {2}, bool yes = {1}> {
        y, all = Loop (most, yes, x) <body = b (int64 i, bool go, float[8,64] v)
            => (bool again, float[8,64] w, float[8,64] each) {
            again = Less(i, last) \n w = MatMul(v, w0) \n each = Add(w, x) }> }""",
    ),
    "scan": (
        3,
        """g (float[8,64] x) => (float[8] y, float[8,64] all) <float[8] start = {1,2,3,4,5,6,7,8}> {
        y, all = Scan (start, x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
            scan_output_axes = [1], body = b (float[8] v, float[8] column) => (float[8] w, float[8] each) {
            w = Sub(column, v) \n each = Neg(w) }> }""",
    ),
}


def opened(folder, model, seconds=60):
    return Evaluator(models.write_case(folder, model) / "model.onnx", folder, seconds)


@pytest.mark.parametrize("name", BODIES)
def test_it_follows_bodies_and_counts_the_nodes_that_ran(tmp_path, name):
    nodes, model = BODIES[name][0], network(BODIES[name][1])
    ours = opened(tmp_path, model)
    for got, want in zip(ours.run({"x": X}).values(), outputs_of(model, X), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype) and np.allclose(got, want, atol=1e-4)
    assert (ours.covered.nodes, ours.covered.total, ours.covered.is_whole) == (nodes, nodes, True)


def test_it_follows_functions(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17, "own": 1]>
        g (float[8,64] x) => (float[8,64] y) { y = own.Twice(x) }
        <domain: "own", opset_import: ["": 17]> Twice (a) => (b) { n = Neg(a) \n b = Sub(a, n) }""")
    ours = opened(tmp_path, model)
    assert np.array_equal(ours.run({"x": X})["y"], 2 * X) and ours.covered.nodes == 2


def test_an_optional_is_its_value(tmp_path):
    ours = opened(tmp_path, "g (float[8,64] x) => (optional(float[8,64]) y) { y = Optional(x) }")
    assert ours.run({"x": X})["y"].shape == X.shape


def test_a_node_that_it_cannot_compute_runs_on_the_cpu_and_is_not_covered(tmp_path, monkeypatch):
    ours = opened(tmp_path, model := network(OPEN_CAST))
    assert np.array_equal(ours.run({"x": X})["y"], outputs_of(model, X)[0])
    assert (ours.covered.nodes, ours.covered.total, list(ours.covered.left)) == (2, 3, ["Cast"])
    monkeypatch.setattr(evaluator, "by_definition", lambda *_: 1 / 0)
    ours = opened(tmp_path, model := network())
    assert np.allclose(ours.run({"x": X})["y"], outputs_of(model, X)[0], atol=1e-8)
    assert "division by zero" in ours.covered.left["MatMul"]


def test_a_random_model_and_an_endless_one_get_no_answer(tmp_path):
    random = "g (float[1,4] x) => (float[1,4] y) { n = Neg(x) \n y = RandomUniformLike(n) }"
    for model, seconds, why in ((random, 60, "random"), (models.ENDLESS, 0.05, "budget")):
        with pytest.raises(NoAnswer, match=why):
            (ours := opened(tmp_path, model, seconds)).run({"x": models.X})
        assert ours.covered.nodes == 0


def test_with_an_old_onnx_it_has_no_opinion_on_a_type_that_numpy_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr(known_faults, "ONNX_VERSION", (1, 16))
    cast = "g (float[1,4] x) => (float[1,4] y) { narrow = Cast <to = 16> (x) \n y = Cast <to = 1> (narrow) }"
    weight = network("g (float[1,4] x) => (float[1,4] y) { wide = Cast <to = 1> (narrow) \n y = Mul(x, wide) }")
    weight.graph.initializer.append(onnx.helper.make_tensor("narrow", onnx.TensorProto.BFLOAT16, [1], [1.5]))
    for model in (cast, weight):
        with pytest.raises(NoAnswer, match=r"need onnx 1\.19"):
            opened(tmp_path, model).run({"x": models.X})
    assert opened(tmp_path, network()).run({"x": X})


def test_weights_stay_in_their_file_and_tensors_are_freed(tmp_path):
    chain = "\n".join(f"t{number + 1} = Add(t{number}, w)" for number in range(20))
    model = with_weights(f"g (float[1,1024] t0) => (float[1024,1024] t20) {{ {chain} }}", w=(1024, 1024))
    path, weight = models.write_case(tmp_path, model) / "model.onnx", drawn(1, 1024, 1024)
    Evaluator(path, tmp_path).run(inputs := {"t0": np.zeros((1, 1024), np.float32)})  # for its imports
    tracemalloc.start()
    got = Evaluator(path, tmp_path).run(inputs)["t20"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * weight.nbytes and np.allclose(got, 20 * weight, atol=1e-3)
    assert list(tmp_path.iterdir()) == [path]


def test_an_operator_that_has_used_its_share_leaves_time_for_the_others():
    budget = Budget(0.2)
    for operator, most_s, why in (("Resize", 0.01, "takes over"), ("Conv", 9, "budget"), ("Conv", 9, "budget")):
        with pytest.raises(NoOpinion, match=why), budget.spending(operator, most_s):
            while True:
                pass
    budget = Budget(1000)
    budget._spent["Conv"] = budget._left = 500
    with pytest.raises(NoOpinion), budget.spending("Conv", 9):
        pass
    with budget.spending("Relu", 9):
        assert budget.ran_out


def findings(folder, model, x, seconds=60):
    request = SessionRequest(models.write_case(folder, model) / "model.onnx", TARGETS["cpu"], folder)
    return {each.tensor: each for each in checker.NodeChecker(request, PRECISIONS["fp32"], seconds).findings({"x": x})}


def test_only_the_nodes_that_it_computed_have_a_second_opinion(tmp_path):
    assert [each.second_opinion for each in findings(tmp_path, OPEN_CAST, X).values()] == [True, False, True]
    assert not any(each.second_opinion for each in findings(tmp_path, OPEN_CAST, X, 0).values())


def test_a_large_element_hides_no_wrong_small_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(OnnxReference, "compute", lambda _, node, inputs: [np.float32([[0, 2, 0]]) - inputs[0]])
    found = findings(tmp_path, "g (float[1,3] x) => (float[1,3] y) { y = Neg(x) }", np.float32([[3000.1, 1.1, 1.1]]))
    assert found["y"].message.startswith("the independent answer differs")


def test_a_node_is_right_under_either_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(Evaluator, "readings", lambda _, step, scope: [[scope["x"]], [-scope["x"]]])
    (found,) = findings(tmp_path, "g (float[8,64] x) => (float[8,64] y) { y = Neg(x) }", X).values()
    assert found.second_opinion and not found.message
