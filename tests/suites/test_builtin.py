import subprocess
import sys

import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from modeltests.accuracy.comparing.values import compare
from modeltests.results.tolerances import Tolerance
from modeltests.suites.builtin.models import MODELS


@pytest.mark.parametrize("name", [name for name in MODELS if name != "text-decoder"])
def test_each_model_is_valid_repeatable_and_answers_each_input_differently(name):
    generated = MODELS[name]()
    onnx.checker.check_model(generated.model, full_check=True)
    assert generated.model == MODELS[name]().model
    first, *others = (ReferenceEvaluator(generated.model).run(None, inputs) for inputs in generated.inputs)
    for other in others:
        assert all(compare(*outputs, Tolerance(0.01, 0.01)).worst for outputs in zip(first, other, strict=True))


def test_the_detector_suppresses_boxes():
    generated = MODELS["nms-detector"]()
    values = ReferenceEvaluator(generated.model).run(None, generated.inputs[0], intermediate=True)
    (nms,) = (node for node in generated.model.graph.node if node.op_type == "NonMaxSuppression")
    assert (values[nms.input[1]] > values[nms.input[4]]).sum() == 2 * len(values["boxes"]) == 8


def test_the_answers_do_not_come_from_the_runtime_under_test(tmp_path):
    code = """
import pathlib, sys
from modeltests.suites.builtin.suite import MODELS, write_case
for make in MODELS.values():
    write_case(make(), pathlib.Path(sys.argv[1], "model.onnx"))
sys.exit("onnxruntime" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == 0
