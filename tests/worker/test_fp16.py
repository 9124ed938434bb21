import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from modeltests.accuracy.fp16.risks import at_risk
from modeltests.accuracy.fp16.share import share_in_fp16
from modeltests.worker.fp16 import convert, open_graph
from tests.support import models

CAPTURING = """g (float[1,4] x) => (float[1,4] y) <float w = {0.5}, bool yes = {1}> {
    scaled = Mul(x, w)
    chosen = If (yes) <then_branch = a () => (float[1,4] p) { p = Add(scaled, w) },
                       else_branch = b () => (float[1,4] q) { q = Neg(x) }>
    y = Mul(chosen, scaled)
}"""
QUANTISED = """g (float[1,4] x) => (float[1,4] y) <float s = {0.25}> {
    q = QuantizeLinear(x, s) \n d = DequantizeLinear(q, s) \n y = Add(d, d) }"""
WEIGHT_AS_INPUT = "g (float[1,4] x, float[1] w) => (float[1,4] y) <float[1] w = {3}> { y = Mul(x, w) }"


@pytest.mark.parametrize("text", [CAPTURING, QUANTISED, WEIGHT_AS_INPUT, None])
def test_a_converted_model_is_valid_computes_in_fp16_and_keeps_fp32_ports(tmp_path, text):
    source = (models.write_case(tmp_path, text) if text else models.with_external_weights(tmp_path)) / "model.onnx"
    half = tmp_path / "half.onnx"
    convert(source, half)
    assert share_in_fp16(onnx.load(half))[:2] == ((2, 3) if text == CAPTURING else (1, 1))
    onnx.checker.check_model(half, full_check=True)
    assert any(port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16 for port in onnx.load(half).graph.value_info)
    sessions = (onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]) for path in (source, half))
    np.testing.assert_array_equal(*(session.run(None, {"x": models.X})[0] for session in sessions), strict=True)


def test_the_sums_of_an_integer_product_are_scaled_before_they_become_fp16(tmp_path):
    text = """g (float[1,4] x) => (float[1,1] y) <int8[4,1] w = {127, 127, 127, 127}, float step = {0.01}> {
        q, scale, zero = DynamicQuantizeLinear(x) \n sums = MatMulInteger(q, w, zero)
        large = Cast <to = 1> (sums) \n both = Mul(scale, step) \n scaled = Mul(large, both) \n y = Relu(scaled) }"""
    source, half = models.write_case(tmp_path, text) / "model.onnx", tmp_path / "half.onnx"
    convert(source, half, at_risk(open_graph(source, tmp_path), [{"x": models.X}]))
    onnx.checker.check_model(half, full_check=True)
    (y,) = ReferenceEvaluator(onnx.load(half)).run(None, {"x": models.X})  # the CPU provider would drop the casts
    np.testing.assert_allclose(y, [[12.7]], rtol=0.01)
