"""A model with NegPos, an operator of onnxruntime-extensions that splits a tensor by sign."""

import numpy as np
from onnx import helper

from tests.support.models import parse, write_case

MODULE = "onnxruntime_extensions"
SIGNED = np.array([[1, -2, 3, -4]], np.float32)


def with_operator(body="a = Add(x, x) \n n, p = ai.onnx.contrib.NegPos(a) \n y = Sub(p, n)"):
    """By default it computes |2x|."""
    model = parse(f"g (float[N,4] x) => (float[N,4] y) {{ {body} }}")
    model.opset_import.append(helper.make_opsetid("ai.onnx.contrib", 1))
    return model


def sound(folder):
    return write_case(folder, with_operator(), ([SIGNED], [abs(2 * SIGNED)]))


def with_swapped_outputs(folder):
    (model := with_operator()).graph.node[1].output.reverse()
    return write_case(folder, model, ([SIGNED], [abs(2 * SIGNED)]))
