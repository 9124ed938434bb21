"""Small seeded networks on which rounding shows, and a runtime that rounds or has a fault."""

import numpy as np
import onnxruntime
from onnx import numpy_helper

from tests.support.faults import plant
from tests.support.models import parse, write_case

# The scale makes the output small beside any fixed tolerance, as an embedding or a probability is.
SMALL = """g (float[8,64] x) => (float[8,64] y) <float scale = {0.002}> {
    [first] a = MatMul(x, w0) \n [bend] b = Tanh(a) \n [second] c = MatMul(b, w1) \n [shrink] y = Mul(c, scale) }"""
# The difference of two nearly equal products keeps their rounding, which is far above any fixed tolerance.
CANCELLING = """g (float[8,64] x) => (float[8,64] y) <float scale = {4000}, float shift = {0.05}> {
    near = Add(x, shift) \n a = MatMul(x, w0) \n b = MatMul(near, w0) \n d = Sub(a, b) \n y = Mul(d, scale) }"""
# It needs the weights `words` and `places`, and runs only if its mask is as long as the cache and the tokens together.
DECODER = """g (int64[batch,new] input_ids, int64[batch,total] attention_mask, int64[batch,new] position_ids,
    float[batch,1,past,8] past_key, bool[1] use_cache) => (float[] y, float[] present)
    <int64[1] heads = {1}, int64[2] around = {1, 3}> {
    w = Gather(words, input_ids) \n p = Gather(places, position_ids) \n token = Add(w, p)
    key = Unsqueeze(token, heads) \n present = Concat <axis = 2> (past_key, key)
    kept = Cast <to = 1> (attention_mask) \n mask = Unsqueeze(kept, around) \n y = Mul(present, mask) }"""

_RUNTIME = """
    import onnx

    class Session(Base):
        def __init__(self, path, settings, **options):
            if settings.graph_optimization_level != onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL:
                model = onnx.load(path)
                for tensor in (each for each in model.graph.initializer if each.name == {weight!r}):
                    wrong = onnx.numpy_helper.to_array(tensor) * {factor}
                    tensor.CopyFrom(onnx.numpy_helper.from_array(wrong, tensor.name))
                    onnx.save(model, path := os.path.abspath(f"faulty-{{os.getpid()}}.onnx"))
            super().__init__(path, settings, **options)
"""


def drawn(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def network(text=SMALL):
    """The model, with a 64 by 64 matrix for each of w0 and w1 that it names."""
    model = parse(text)
    for number in (number for number in (0, 1) if f"w{number}" in text):
        model.graph.initializer.append(numpy_helper.from_array(drawn(number + 10, 64, 64) / 8, f"w{number}"))
    return model


def with_weights(text, **shapes):
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(drawn(1, *shape), name) for name, shape in shapes.items())
    return model


def outputs_of(model, x):
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(
        None, {"x": x}
    )


def write_network(folder, text=SMALL, change=lambda y: y):
    """A case whose stored outputs are the CPU's, each passed through `change`."""
    model, x = network(text), drawn(0, 8, 64)
    return write_case(folder, model, ([x], [change(y) for y in outputs_of(model, x)]))


def wrong_weight(folder, weight, factor):
    """The variables for a runtime whose optimiser scales one weight. References and emulations do not optimise."""
    return plant(folder, _RUNTIME.format(weight=weight, factor=factor))
