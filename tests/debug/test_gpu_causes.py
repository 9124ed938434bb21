"""Real TF32 and FP16 failures, and what is made of them."""

import json
import shlex

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from benchmarks.accuracy.choosing_models import write_all
from modeltests.backends import host
from modeltests.worker.fp16 import convert
from tests.debug.test_reproduction import repro, unpacked
from tests.suites.test_data import narrow
from tests.support.models import X, write_case

pytestmark = pytest.mark.gpu

OVERFLOW = """g (float[1,4] x) => (float[1,4] y) <float[1] gain = {100}, float[1] tiny = {0.001}> {
    louder = Mul(x, gain)
    square = Mul(louder, louder)
    root = Sqrt(square)
    y = Mul(root, tiny)
}"""


def test_a_tf32_mismatch_is_diagnosed_and_gets_a_rule_for_this_generation_only(cli, suite):
    (gpu, *_) = host.gpus()
    if gpu.capability < 80:
        pytest.skip("this GPU has no TF32")
    left, right = np.random.RandomState(0).standard_normal((2, 1024, 1024)).astype(np.float32)
    product = "g (float[1024,1024] a, float[1024,1024] b) => (float[1,1024,1024] y) { p = MatMul(a, b) \n"
    product += "axes = Constant <value = int64[1] {0}> () \n y = Unsqueeze(p, axes) }"
    write_case(suite, product, ([left, right], [(left.astype(float) @ right).astype(np.float32)[None]]))
    assert cli.validate(suite, targets="cuda").code == 0
    done = cli.validate(suite, "--calibrate", "off", targets="cuda")
    assert done.code == 1 and done.result("suite")["message"].endswith("Cause: it passes with TF32 off")
    assert cli("bundle", cli.folder).code == 0 and "differ" in repro(unpacked(cli)).stdout
    cli("tolerances", "propose", cli.folder, "--write")
    rules = ["--tolerances", "tolerance_overrides.json"]
    assert cli.validate(suite, *rules, targets="cuda").code == 0
    (rule,) = json.loads((cli.home / rules[1]).read_text())["rules"]
    assert (rule["gpu"], rule["tf32"], rule["target"]) == (f"sm{gpu.capability}", True, "cuda")


def test_an_fp16_overflow_is_diagnosed_and_traced_to_its_node(cli, suite):
    convert(write_case(suite, OVERFLOW, ([X], [X / 10])) / "model.onnx", suite / "port.onnx")
    entry = {"model_name": "port", "model_path": "model.onnx", "model_path_fp16": "port.onnx", "test_data_path": "."}
    (listed := suite / "list.json").write_text(json.dumps([entry]))
    assert "Cause: FP16 overflowed" in cli.validate(listed, targets="cuda-fp16").result("port")["message"]
    found = json.loads(cli("explain", listed, "-e", "cuda-fp16", "--json").out)
    assert (found["cause"], found["node"], found["op_type"]) == ("overflow", "square", "Mul")
    assert found["sub_model_nodes"] == 2  # alone, the node's FP16 output is infinite on the CPU too
    assert "non-finite" in cli(program=shlex.split(found["reproduce"])).out


def test_bfloat16_crosses_to_the_gpu_and_back(cli, suite):
    narrow("BFLOAT16")(suite / "right", 0)
    narrow("BFLOAT16")(suite / "wrong", 1)
    assert cli.validate(suite, targets="cuda").statuses == {"right": "pass", "wrong": "mismatch"}


def test_real_detectors_and_a_router_pass_with_no_rule_until_a_box_moves(cli, suite, zoo):
    pytest.importorskip("skimage")
    write_all(suite, zoo)
    done = cli.validate(suite, targets="cuda,cuda-fp16")
    assert done.code == 0 and len(done.data["results"]) == 10, done.out
    assert not any(check["weak"] and not check["trivial"] for each in done.data["results"] for check in each["outputs"])
    cli("record", case := suite / "ultraface-nms")
    path = max(case.glob("test_data_set_*/output_0.pb"))
    boxes = numpy_helper.to_array(onnx.load_tensor(path)).copy()
    boxes[2] += np.float32([0.02, 0, 0.02, 0])
    onnx.save_tensor(numpy_helper.from_array(boxes, "kept_boxes"), path)
    assert "detections are missing" in cli.validate(case, targets="cuda-fp16").result(case.name)["message"]
