"""A model whose answer shows whether it was computed in FP16.

TF32 rounds as coarsely as FP16, so the size of an error proves nothing. But TF32 keeps FP32's range, and FP16 turns
a tiny number into zero.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from modeltests.backends.session import ProviderLost, Session, SessionRequest

_SIZE, _PRODUCTS = 1024, 8
_TINY = 2.0**-40  # FP16 has nothing between 0 and 2**-24


def model(*, converted: bool = False) -> onnx.ModelProto:
    """Make the model, which gives the sign of a chain of products. If `converted`, it asks for FP16 itself."""
    inner = TensorProto.FLOAT16 if converted else TensorProto.FLOAT
    nodes = [helper.make_node("Cast", [name], [f"{name}_0"], to=inner) for name in ("x", "w")]
    for number in range(_PRODUCTS):
        nodes.append(helper.make_node("MatMul", [f"x_{number}", "w_0"], [f"product_{number}"]))
        nodes.append(helper.make_node("Relu", [f"product_{number}"], [f"x_{number + 1}"]))
    nodes.append(helper.make_node("Sign", [f"x_{_PRODUCTS}"], ["sign"]))
    nodes.append(helper.make_node("Cast", ["sign"], ["y"], to=TensorProto.FLOAT))
    if not converted:  # a cast to FP32 would hold TensorRT to it
        nodes = [helper.make_node("Identity", n.input, n.output) if n.op_type == "Cast" else n for n in nodes]
    x, w, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [_SIZE, _SIZE]) for name in "xwy")
    graph = helper.make_graph(nodes, "fp16-proof", [x, w], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def data() -> tuple[dict[str, Any], Any]:
    """Give the inputs, of which every second row is tiny, and the answer in FP16. In FP32 it is all ones."""
    answer = np.ones((_SIZE, _SIZE), np.float32)
    answer[::2] = 0
    return {"x": np.maximum(answer, np.float32(_TINY)), "w": np.eye(_SIZE, dtype=np.float32)}, answer


def prove(
    request: SessionRequest,
    open_session: Callable[..., Session],
    set_flag: Callable[[SessionRequest], bool],
    *,
    converted: bool,
) -> None:
    """Raise ProviderLost unless the request's target computes the model in FP16, or was free to.

    TensorRT's FP16 flag only allows FP16, and the fastest kernel wins. So FP32's answer is right too, for a model that
    is not `converted`, if `set_flag` shows that the builder had the flag.
    """
    folder = request.scratch / "fp16"
    folder.mkdir()
    request = replace(request, model=folder / "probe.onnx", scratch=folder)
    request.model.write_bytes(model(converted=converted).SerializeToString())
    session, (inputs, answer) = open_session(request, trace=True), data()
    (found,) = session.run(inputs)
    if not session.placement().counts.get(request.target.provider):
        raise ProviderLost("TensorRT did not take a chain of MatMuls in FP16")
    if np.array_equal(found, answer):
        return
    if not np.array_equal(found, np.ones_like(answer)):
        raise ProviderLost("TensorRT was asked for FP16, but gave a wrong answer")
    if converted or not set_flag(request):
        raise ProviderLost("TensorRT was asked for FP16, but computed in FP32")
