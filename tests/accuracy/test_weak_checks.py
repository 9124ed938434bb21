"""A weak check is made strong with no flag, and what no check can judge is no pass."""

import numpy as np
import onnxruntime
import pytest

from benchmarks.accuracy.choosing_models import ultraface
from modeltests.backends.targets import CPU
from tests.support.choosers import ROUTER, WITH_NMS, WITH_TOP_K, write_chooser
from tests.support.compiled import write_ort
from tests.support.fake_gpu import FakeGpu
from tests.support.faults import plant
from tests.support.models import X, good, write_case, write_rules

SOFTMAX = "g (float[1,4000] x) => (float[1,4000] y) { y = Softmax(x) }"
TINY = "g (float[1,4] x) => (float[1,4] y) <float scale = {0.0001}> { y = Mul(x, scale) }"
ALL_NAN = "g (float[1,4] x) => (float[1,4] y) { zeros = Sub(x, x) \n y = Div(zeros, zeros) }"
DEAF = """g (string[n] words) => (float[n] y) {
    y = ai.onnx.ml.LabelEncoder <keys_strings=["qx7"], values_floats=[0.3], default_float=0.3> (words)
}"""
ZEROS = "g (float[1,4] x) => (float[1,4] y) { y = Sub(x, x) }"
EMPTY = "g (float[1,4] x) => (int64[2,n] y) { zeros = Sub(x, x) \n y = NonZero(zeros) }"
ONE_LABEL = """g (float[1,4] x) => (int64[1] label) <float[1,4] bias = {0, 0, 50, 0}> {
    [biased] logits = Add(x, bias)
    label = ArgMax <axis=1, keepdims=0> (logits)
}"""


def test_small_outputs_are_held_to_their_own_scale(cli, suite):
    for name, spread in (("wide", 0.5), ("flat", 0.002)):
        logits = np.random.RandomState(0).normal(0, spread, (1, 4000)).astype(np.float32)
        right = (np.exp(logits, dtype=float) / np.exp(logits, dtype=float).sum()).astype(np.float32)
        write_case(suite / f"{name}-right", SOFTMAX, ([logits], [right]))
        write_case(suite / f"{name}-reversed", SOFTMAX, ([logits], [right[:, ::-1].copy()]))
    small = X * np.float32(1e-4)
    write_case(suite / "tiny-right", TINY, ([X], [small]))
    write_case(suite / "tiny-flipped", TINY, ([X], [-small]))
    write_case(suite / "second-set-flipped", TINY, ([X * 1e4], [X]), ([X], [-small]))
    done = cli.validate(suite, "--diagnose-budget", 0)
    assert done.statuses == {name: "pass" if "right" in name else "mismatch" for name in done.statuses}
    assert len(done.statuses) == 7 and not done.result("tiny-right")["outputs"][0]["weak"]
    assert not done.result("tiny-right")["warnings"]


def test_a_tolerance_that_the_user_set_stands_and_calibration_that_is_off_proves_nothing(cli, suite):
    write_case(suite, TINY, ([X], [X * np.float32(-1e-4)]))
    assert cli.validate(suite, "--atol", 0.01).code == 0
    assert cli.validate(suite, "--atol", 0.01, "--fail-weak").statuses == {"suite": "error"}
    done = cli.validate(suite, "--calibrate", "off")
    assert (done.code, done.statuses) == (4, {"suite": "unchecked"}) and "calibration is off" in done.out


def test_what_no_check_could_fail_is_unchecked(cli, suite, tmp_path):
    write_case(suite / "nan", ALL_NAN)
    write_case(suite / "deaf", DEAF)
    write_case(suite / "stored-zeros", ZEROS, ([X], [0 * X]))
    write_case(suite / "stored-empty", EMPTY, ([X], [np.zeros((2, 0), np.int64)]))
    write_case(suite / "one-label", ONE_LABEL)
    done = cli.validate(suite)
    assert done.code == 4 and "Give it test data" in done.result("deaf")["message"]
    assert done.statuses == {name: "unchecked" if name in ("nan", "deaf") else "pass" for name in done.statuses}
    rule = {"case": ["nan", "deaf"], "action": "xfail", "expect": "unchecked"}
    assert cli.validate(suite, "--skips", write_rules(tmp_path / "skips.json", rule)).code == 0


def test_a_label_that_no_draw_changes_is_checked_by_the_values_before_it(cli, suite, tmp_path):
    fault = """
    class Session(Base):
        def __init__(self, path, settings, **options):
            self.wrong = settings.graph_optimization_level != onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            super().__init__(path, settings, **options)

        def run(self, names, feeds):
            return super().run(names, {"x": -feeds["x"]} if self.wrong and not self.is_probe else feeds)
    """
    done = cli.validate(write_case(suite, ONE_LABEL), env=plant(tmp_path / "fault", fault))
    assert done.statuses == {"suite": "mismatch"} and "it was given a wrong 'logits'" in done.out


def test_a_draw_is_not_called_weak_if_another_checks_that_output(cli, suite):
    done = cli.validate(write_case(suite, "g (float[1,4] x) => (float[1,4] y) { y = Floor(x) }"))
    assert {check["weak"] for check in done.result("suite")["outputs"]} == {True, False}
    assert done.code == 0 and "weak:" not in done.out and "weak check" not in done.out


def misplaced(boxes, scores):
    return [boxes + np.float32(0.03), scores]


def best_last(boxes, scores):
    return [boxes[::-1].copy(), scores[::-1].copy()]


def near_tie_swapped(boxes, scores):
    order, place = np.arange(len(scores)), int(np.abs(np.diff(scores)).argmin())
    assert abs(scores[place] - scores[place + 1]) < 5e-4
    order[[place, place + 1]] = place + 1, place
    return [boxes[order], scores[order]]


@pytest.mark.parametrize("target", ["cpu", "cuda-fp16"])
def test_a_detector_is_compared_as_one_with_no_rule(cli, suite, tmp_path, target):
    for name, text in (("nms", WITH_NMS), ("top-k", WITH_TOP_K)):
        write_chooser(suite / f"{name}-right", text)
        for change in (misplaced, best_last, near_tie_swapped):
            write_chooser(suite / f"{name}-{change.__name__}", text, change)
    done = cli.validate(suite, "--diagnose-budget", 0, targets=target, env=FakeGpu(tmp_path / "gpu").env)
    sound = [name for name in done.statuses if name.endswith(("right", "swapped"))]
    assert done.statuses == {name: "pass" if name in sound else "mismatch" for name in done.statuses}
    checks = [check for name in sound for check in done.result(name)["outputs"]]
    assert {(check["compare"], check["weak"]) for check in checks} == {("detections", False)}
    assert len(sound) == 4 and max(check["atol"] for check in checks) < 0.02


def test_a_router_is_held_to_the_rounding_of_the_experts_that_it_chose(cli, suite, tmp_path):
    write_chooser(suite / "right", ROUTER)
    write_chooser(suite / "stored-wrongly", ROUTER, lambda y: [y * np.float32(1.02)])
    gpu = FakeGpu(tmp_path / "gpu")
    done = cli("run", suite, "-e", "cuda-fp16", "--runs", 3, "--diagnose-budget", 0, env=gpu.env)
    assert done.statuses == {"right": "pass", "stored-wrongly": "mismatch"}
    (check,) = done.result("right")["outputs"]
    assert not check["weak"] and check["atol"] < 0.03 * check["largest"] and done.result("right")["timing"]
    wrong = cli.validate(suite, "-k", "right", targets="cuda", env=gpu.env | {"FAKE_FAULT": "coarse-tf32"})
    assert wrong.statuses == {"right": "mismatch"}


def test_deep_that_can_check_no_node_is_unchecked(cli, suite, tmp_path):
    write_ort(good(suite) / "model.ort")
    (suite / "model.onnx").unlink()
    done = cli.validate(suite, "--deep")
    assert done.code == 4 and "--deep checked no node" in done.out


def test_nodes_are_checked_and_models_converted_without_sympy(cli, suite, tmp_path):
    blocked = """
    sys.modules["onnxruntime.transformers.onnx_model"] = None  # in some releases it needs sympy
    class Session(Base):
        pass
    """
    done = cli.validate(write_case(suite, TINY), "--deep", env=plant(tmp_path / "fault", blocked))
    assert done.code == 0 and done.result("suite")["nodes"]["checked"] == 1


def test_a_box_that_moved_less_than_a_flipped_choice_would_move_it_fails(cli, suite, tmp_path, zoo):
    """Rounding can make UltraFace's TopK end in another box, so its first bound lets one move by several percent."""
    picture = np.random.RandomState(0).uniform(-1, 1, (1, 3, 240, 320)).astype(np.float32)
    model = ultraface(zoo, "top-k")
    boxes, scores = onnxruntime.InferenceSession(model.SerializeToString(), providers=[CPU]).run(
        None, {"input": picture}
    )
    boxes[2] += np.float32([0.02, 0, 0.02, 0])
    write_case(suite, model, ([picture], [boxes, scores]))
    done = cli.validate(suite, "--diagnose-budget", 0, targets="cuda-fp16", env=FakeGpu(tmp_path / "gpu").env)
    assert done.statuses == {"suite": "mismatch"} and "detections are missing" in done.out
