"""Our quantised operators, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from modeltests.accuracy.reference.definitions import NoOpinion
from tests.support.single_nodes import Chance, assert_like_the_runtime, ours


@pytest.fixture(params=range(12))
def chance(request):
    return Chance(request.param)


def weights(chance, *shape):
    """Seven bits, since without VNNI the runtime saturates a pair of products of eight."""
    return chance.integers(-60, 60, *shape, dtype=np.int8)


def test_quantising_and_back(chance):
    shape, attributes = chance.pick(((), {}), ((4,), {"axis": 0}), ((6,), {}), ((4, 2, 5), {"block_size": 4}))
    scale, zero = chance.scales(*shape), chance.bytes(*shape, dtype=chance.pick(np.uint8, np.int8, np.int16))
    inputs = [4 * chance.floats(4, 6, 5), scale, chance.maybe(zero)]
    assert_like_the_runtime("QuantizeLinear", inputs, **attributes)
    assert_like_the_runtime("DequantizeLinear", [chance.bytes(4, 6, 5, dtype=zero.dtype), *inputs[1:]], **attributes)
    assert_like_the_runtime("DynamicQuantizeLinear", [inputs[0] * chance.pick(0, 1, 1)], ("y", "scale", "zero"))


def test_ties_fall_as_in_fp32_and_huge_values_saturate():
    scale = np.array(0.1, np.float32)
    x = np.float32([*(np.arange(-100, 100, dtype=np.float32) + 0.5) * scale, 1e30, -np.inf])
    assert (np.rint(x / scale) != np.rint(x.astype(float) / float(scale)))[:200].any()
    assert_like_the_runtime("QuantizeLinear", [x, scale, np.array(3, np.int8)])


def test_matmul_n_bits(chance):
    bits, block, depth, width = chance.pick(2, 4, 8), chance.pick(16, 32), chance.pick(40, 96), chance.pick(5, 12000)
    blocks = -(-depth // block)
    zeros = chance.pick(None, chance.bytes(width, -(-blocks * bits // 8)), chance.floats(width, blocks))
    bits = 4 if zeros is not None and zeros.dtype == np.float32 else bits
    inputs = [chance.floats(2, 3, depth), chance.bytes(width, blocks, block * bits // 8), chance.scales(width, blocks)]
    inputs += [zeros, None, chance.maybe(chance.floats(width))]
    attributes = {"K": depth, "N": width, "bits": bits, "block_size": block}
    assert_like_the_runtime("com.microsoft.MatMulNBits", inputs, atol=2e-4, **attributes)
    with pytest.raises(NoOpinion):
        ours("com.microsoft.MatMulNBits", [*inputs[:4], np.zeros(depth, np.int32)], **attributes)


def test_gather_block_quantized(chance):
    bits, int4 = chance.pick(4, 8), helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
    data, zeros = chance.bytes(7, 48 * bits // 8), chance.bytes(7, -(-3 * bits // 8))
    if bits == 4 and chance.pick(0, 1):
        data, zeros = (chance.integers(-8, 8, 7, width, dtype=int4) for width in (48, 3))
    inputs = [data, chance.integers(-7, 7, 2, 3), chance.scales(7, 3), chance.maybe(zeros)]
    assert_like_the_runtime("com.microsoft.GatherBlockQuantized", inputs, bits=bits, block_size=16)


def test_integer_products(chance):
    columns = chance.pick((), (5,))
    a, a_scale, a_zero = chance.bytes(4, 9), chance.scales(), chance.bytes()
    b, b_scale, b_zero = weights(chance, 9, 5), chance.scales(*columns), weights(chance, *columns)
    result, bias = [10 * chance.scales(), chance.bytes()], chance.maybe(chance.floats(5))
    assert_like_the_runtime("MatMulInteger", [a, b, chance.maybe(a_zero), chance.maybe(b_zero)])
    assert_like_the_runtime("QLinearMatMul", [a, a_scale, a_zero, b, b_scale, b_zero, *result])
    assert_like_the_runtime("com.microsoft.MatMulIntegerToFloat", [a, b, a_scale, b_scale, a_zero, b_zero, bias])
    assert_like_the_runtime("com.microsoft.DynamicQuantizeMatMul", [chance.floats(4, 9), b, b_scale, b_zero, bias])
    flip_a, flip_b = chance.pick(0, 1), chance.pick(0, 1)
    inputs = [a.T if flip_a else a, a_scale, a_zero, b.T if flip_b else b, b_scale, b_zero]
    inputs += [chance.maybe(chance.integers(-999, 999, 5)), *chance.pick([], result)]
    assert_like_the_runtime("com.microsoft.QGemm", inputs, alpha=chance.maybe(0.5), transA=flip_a, transB=flip_b)


def test_integer_convolutions(chance):
    rank, group = chance.pick(1, 2, 3), chance.pick(1, 2)
    x, w = chance.bytes(2, 4, *[5] * rank), chance.bytes(6, 4 // group, *[2] * rank)
    x_zero, w_zero = chance.bytes(), chance.bytes()
    attributes = {"group": group, "pads": chance.maybe([1] * 2 * rank), "strides": chance.maybe([2] * rank)}
    assert_like_the_runtime("ConvInteger", [x, w, x_zero, w_zero], **attributes)
    inputs = [x, chance.scales(), x_zero, w, chance.scales(*chance.pick((), (6,))), w_zero, 30 * chance.scales()]
    inputs += [chance.bytes(), chance.maybe(chance.integers(-9999, 9999, 6))]
    assert_like_the_runtime("QLinearConv", inputs, **attributes)


def test_other_quantised_operators(chance):
    dtype = chance.pick(np.uint8, np.int8)
    a, b = ([chance.bytes(2, 3, 4, 5, dtype=dtype), chance.scales(), chance.bytes(dtype=dtype)] for _ in range(2))
    result = [chance.scales(), chance.bytes(dtype=dtype)]
    assert_like_the_runtime("com.microsoft.QLinearAdd", [*a, *b, *result])
    assert_like_the_runtime("com.microsoft.QLinearMul", [*a, *b, *result])
    assert_like_the_runtime("com.microsoft.QLinearSigmoid", [*a, *result])
    assert_like_the_runtime("com.microsoft.QLinearLeakyRelu", [*a, *result], alpha=chance.maybe(0.2))
    assert_like_the_runtime("com.microsoft.QLinearGlobalAveragePool", [*a, *result], channels_last=chance.pick(0, 1))
    assert_like_the_runtime("com.microsoft.QLinearConcat", [*result, *a, *b], axis=chance.pick(1, -1))
