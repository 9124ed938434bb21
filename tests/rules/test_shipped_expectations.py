"""The shipped rules expect a failure only of the provider that has it."""

import pytest

from modeltests.rules.decide import Policy
from modeltests.rules.selectors import Scope
from modeltests.suites.sources import zoo

TARGETS = ("cpu", "cuda", "cuda-fp16", "tensorrt", "trt-native", "WebGpuExecutionProvider")


def expected(suite, case, **facts):
    policy = Policy()
    decisions = {each: policy.decide(Scope(case, each, suite=suite, onnxruntime="1.32.0", **facts)) for each in TARGETS}
    assert not any(each.strict for each in decisions.values() if each.action == "xfail")
    return {target: each.expect.value for target, each in decisions.items() if each.action == "xfail"}


@pytest.mark.parametrize(
    ("case", "targets"),
    [
        ("yolov3-10", ["cuda", "cuda-fp16"]),
        ("yolov3-12", ["cuda", "cuda-fp16", "tensorrt"]),
        ("yolov4", ["cuda", "cuda-fp16"]),
        ("ssd_mobilenet_v1_10", ["cuda", "cuda-fp16"]),
        ("ssd_mobilenet_v1_12", ["cuda", "cuda-fp16", "tensorrt"]),
        ("ssd-12", ["tensorrt"]),
        ("tiny-yolov3-11", []),
    ],
)
def test_the_zoos_known_errors_are_expected_and_a_wrong_answer_is_not(case, targets):
    assert case in {entry.name for entry in zoo.read_index(zoo.SHIPPED_INDEX)}
    assert expected(zoo.NAME, case) == expected(zoo.WHOLE, case) == dict.fromkeys(targets, "error")
    assert expected("mine", case) == {}


def test_the_cpus_faults_are_not_expected_of_a_provider_with_its_own_kernel():
    lacking = ["cpu", "tensorrt", "trt-native", "WebGpuExecutionProvider"]
    assert expected("onnx-conformance", "node/test_roialign_mode_max", opset=22) == dict.fromkeys(lacking, "error")
    assert expected("onnx-conformance", "node/test_cast_FLOAT_to_INT4", opset=25) == {"cpu": "mismatch"}
    assert len(expected("onnx-conformance", "node/test_attention_3d_causal_bf16", opset=29)) == len(TARGETS)
