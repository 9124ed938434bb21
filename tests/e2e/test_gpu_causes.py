"""Real TF32 and FP16 failures, and what is made of them."""

import json
import shlex
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from modeltests.backends import host
from tests.e2e.test_data import narrow
from tests.e2e.test_reproduction import repro, unpacked
from tests.support import models
from tests.support.models import X, write_case

pytestmark = pytest.mark.gpu

OVERFLOW = """g (float[1,4] x) => (float[1,4] y) <float[1] gain = {100}, float[1] tiny = {0.001}> {
    louder = Mul(x, gain)
    square = Mul(louder, louder)
    root = Sqrt(square)
    y = Mul(root, tiny)
}"""
SUPPRESS = """g (float[1,4420,2] scores, float[1,4420,4] boxes) => (float[n,4] kept_boxes, float[n] kept_scores)
    <int64[1] most = {50}, float[1] overlap = {0.3}, float[1] least = {0.7}, int64 one = {1}, int64 two = {2},
     int64 zero = {0}> {
    faces = Gather <axis=2> (scores, one)
    by_class = Unsqueeze <axes=[0]> (faces)
    triples = NonMaxSuppression(boxes, by_class, most, overlap, least)
    chosen = Gather <axis=1> (triples, two)
    all_boxes = Gather(boxes, zero)
    all_scores = Gather(faces, zero)
    kept_boxes = Gather(all_boxes, chosen)
    kept_scores = Gather(all_scores, chosen)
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
    write_case(suite, OVERFLOW, ([X], [X / 10]))
    assert "Cause: FP16 overflowed" in cli.validate(suite, targets="cuda-fp16").result("suite")["message"]
    found = json.loads(cli("explain", suite, "-e", "cuda-fp16", "--json").out)
    assert (found["cause"], found["node"], found["op_type"], found["sub_model_nodes"]) == (
        "overflow",
        "square",
        "Mul",
        1,
    )
    assert "non-finite" in cli(program=shlex.split(found["reproduce"])).out


def test_bfloat16_crosses_to_the_gpu_and_back(cli, suite):
    narrow("BFLOAT16")(suite / "right", 0)
    narrow("BFLOAT16")(suite / "wrong", 1)
    assert cli.validate(suite, targets="cuda").statuses == {"right": "pass", "wrong": "mismatch"}


def portraits():
    """Four sizes of scikit-image's public-domain portrait of an astronaut, in one picture."""
    if not (package := find_spec("skimage")):
        pytest.skip("scikit-image is not installed")
    from PIL import Image

    face, picture = Image.open(Path(package.origin).parent / "data/astronaut.png"), Image.new("RGB", (320, 240))
    for place, size in enumerate((250, 280, 310, 340)):
        picture.paste(
            face.crop((70, 0, 70 + size, size * 3 // 4)).resize((160, 120)), (place % 2 * 160, place // 2 * 120)
        )
    return ((np.float32(picture) - 127) / 128).transpose(2, 0, 1)[None].copy()


def test_a_real_detector_passes_in_fp16_under_detections_until_a_box_moves(cli, suite, zoo):
    detector = onnx.load(zoo / "version-RFB-320/model.onnx")
    weights = {tensor.name for tensor in detector.graph.initializer}
    for port in [port for port in detector.graph.input if port.name in weights]:
        detector.graph.input.remove(port)
    detector = onnx.version_converter.convert_version(detector, 11)
    tail = models.parse(SUPPRESS, 11)
    detector.ir_version = tail.ir_version
    write_case(
        suite,
        onnx.compose.merge_models(detector, tail, [("scores", "scores"), ("boxes", "boxes")]),
        ([portraits()], []),
    )
    rules = [
        "--tolerances",
        models.write_rules(cli.home / "rules.json", {"compare": "detections", "score_threshold": 0.7}),
    ]
    result = cli.validate(suite, *rules, targets="cuda-fp16").result("suite")
    assert (result["status"], result["reference"], result["outputs"][0]["total"]) == ("pass", "cpu", 4), result
    cli("record", suite)
    boxes = numpy_helper.to_array(onnx.load_tensor(path := suite / "test_data_set_1/output_0.pb")).copy()
    boxes[2] += np.float32([0.02, 0, 0.02, 0])
    onnx.save_tensor(numpy_helper.from_array(boxes, "kept_boxes"), path)
    assert (
        "1 of 4 detections are missing" in cli.validate(suite, *rules, targets="cuda-fp16").result("suite")["message"]
    )
