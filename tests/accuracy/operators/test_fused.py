"""Our fused normalisations, activations and products, against ONNX Runtime and PyTorch."""

import numpy as np
import pytest

from tests.support.single_nodes import Chance, assert_like_the_runtime, ours


@pytest.fixture(params=range(8))
def chance(request):
    return Chance(request.param)


def test_normalisations(chance):
    x, skip, gamma = chance.floats(2, 3, 8), chance.floats(*chance.pick((2, 3), (1, 3), (3,)), 8), chance.floats(8)
    beta, bias, epsilon = chance.maybe(chance.floats(8)), chance.maybe(chance.floats(8)), chance.maybe(0.1)
    outputs, axis = ("y", "", "", "sum"), chance.pick(-1, 1)
    for name, inputs in (("Skip", [x, skip, gamma, beta, bias]), ("SkipSimplified", [x, skip, gamma, bias])):
        assert_like_the_runtime(f"com.microsoft.{name}LayerNormalization", inputs, outputs, epsilon=epsilon)
    inputs = [x, chance.floats(*x.shape[axis:])]
    assert_like_the_runtime("SimplifiedLayerNormalization", inputs, axis=axis, epsilon=epsilon)


def test_embeddings(chance):
    segments = chance.maybe(chance.floats(2, 8))
    inputs = [chance.integers(0, 9, 2, 3), None if segments is None else chance.integers(0, 2, 2, 3)]
    inputs += [chance.floats(9, 8), chance.floats(5, 8), segments, chance.floats(8), chance.floats(8)]
    inputs += [chance.maybe(chance.integers(0, 2, 2, 3)), chance.maybe(chance.integers(0, 5, chance.pick(1, 2), 3))]
    outputs = ("y", "lengths", "sum")
    assert_like_the_runtime("com.microsoft.EmbedLayerNormalization", inputs, outputs, epsilon=chance.maybe(0.1))


def test_gelus(chance):
    x, bias = 3 * chance.floats(2, 3, 8), chance.floats(8)
    assert_like_the_runtime("com.microsoft.Gelu", [x])
    assert_like_the_runtime("com.microsoft.BiasGelu", [x, bias])
    assert_like_the_runtime("com.microsoft.FastGelu", [x, chance.maybe(bias)])
    assert_like_the_runtime("com.microsoft.QuickGelu", [x], alpha=chance.maybe(1.0))


def test_fused_matmul(chance):
    flags = {name: chance.pick(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}
    assert_like_the_runtime("com.microsoft.FusedMatMul", chance.floats(2, 3, 3, 3, 3), alpha=chance.maybe(0.5), **flags)


def test_normalisations_and_gelus_are_those_of_pytorch(chance):
    torch = pytest.importorskip("torch")
    arrays = [*chance.floats(2, 2, 3, 8), *chance.floats(2, 8)]
    (x, skip, gamma, beta), functions = map(torch.from_numpy, arrays), torch.nn.functional
    for name, inputs, want in [
        ("SkipLayerNormalization", arrays, functions.layer_norm(x + skip, [8], gamma, beta, 1e-12)),
        ("SkipSimplifiedLayerNormalization", arrays[:3], functions.rms_norm(x + skip, [8], gamma, 1e-12)),
        ("BiasGelu", arrays[::3], functions.gelu(x + beta)),
        ("FastGelu", arrays[::3], functions.gelu(x + beta, approximate="tanh")),
    ]:
        np.testing.assert_allclose(ours(f"com.microsoft.{name}", inputs)[0][0], want, atol=1e-5)
