"""Test ONNX models from an ordinary pytest file."""

import numpy as np
import onnx.parser
import pytest

import modeltests

# A path to an .onnx file works too.
MODEL = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 17]>
    clip (float[n] x) => (float[n] y) { y = Relu (x) }
""")
X = np.array([-1, 0, 2], np.float32)


def test_negative_values_become_zero():
    modeltests.check(MODEL, inputs={"x": X}, expected={"y": np.maximum(X, 0)})


def test_a_wrong_answer_raises_with_the_difference():
    with pytest.raises(AssertionError, match="1 of 3 differ"):
        modeltests.check(MODEL, inputs={"x": X}, expected={"y": np.abs(X)})


def test_every_model_of_a_suite_passes():
    run = modeltests.run("builtin", targets=["cpu"], mode="validate")
    assert run.exit_code == 0, [(result.case, result.message) for result in run.results]
