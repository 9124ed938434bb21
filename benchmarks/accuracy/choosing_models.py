"""Write models that choose: UltraFace ending in NMS and in TopK, on portraits and with no data, and a router.

    python -m benchmarks.accuracy.choosing_models FOLDER ZOO

Needs scikit-image, for its public-domain portrait of an astronaut.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.support.models import parse, write_case

_TAIL = """g (float[1,4420,2] scores, float[1,4420,4] boxes) => (float[n,4] kept_boxes, float[n] kept_scores)
    <int64[1] most = {50}, float[1] overlap = {0.3}, float[1] least = {0.7}, int64 one = {1}, int64 two = {2},
     int64 zero = {0}> {
    faces = Gather <axis=2> (scores, one)
    all_boxes = Gather(boxes, zero)
    all_scores = Gather(faces, zero)
    %s
    kept_boxes = Gather(all_boxes, chosen)
    kept_scores = Gather(all_scores, chosen)
}"""
CHOICES = {
    "nms": """by_class = Unsqueeze <axes=[0]> (faces)
    triples = NonMaxSuppression(boxes, by_class, most, overlap, least)
    chosen = Gather <axis=1> (triples, two)""",
    "top-k": "best, chosen = TopK(all_scores, most)",
}
_LAYER = """
    logits_N = MatMul(x_N, router_N)
    best_N, chosen_N = TopK(logits_N, k)
    shares_N = Softmax(best_N)
    none_N = Sub(logits_N, logits_N)
    gates_N = ScatterElements <axis=1> (none_N, chosen_N, shares_N)
    up_N = MatMul(x_N, first_N)
    bent_N = Relu(up_N)
    down_N = MatMul(bent_N, second_N)
    by_expert_N = Transpose(gates_N)
    weights_N = Unsqueeze(by_expert_N, last)
    weighted_N = Mul(down_N, weights_N)
    mixed_N = ReduceSum <keepdims=0> (weighted_N, experts)
    x_NEXT = Add(x_N, mixed_N)
"""
TOKENS, WIDTH, EXPERTS, LAYERS = 512, 128, 8, 3


def portraits():
    """Four sizes of the portrait, in one picture."""
    import skimage.data
    from PIL import Image

    face, picture = Image.fromarray(skimage.data.astronaut()), Image.new("RGB", (320, 240))
    for place, size in enumerate((250, 280, 310, 340)):
        part = face.crop((70, 0, 70 + size, size * 3 // 4)).resize((160, 120))
        picture.paste(part, (place % 2 * 160, place // 2 * 120))
    return ((np.float32(picture) - 127) / 128).transpose(2, 0, 1)[None].copy()


def ultraface(zoo, choice):
    detector = onnx.load(zoo / "version-RFB-320/model.onnx")
    weights = {tensor.name for tensor in detector.graph.initializer}
    for port in [port for port in detector.graph.input if port.name in weights]:
        detector.graph.input.remove(port)
    detector, tail = onnx.version_converter.convert_version(detector, 11), parse(_TAIL % CHOICES[choice], 11)
    detector.ir_version = tail.ir_version
    return onnx.compose.merge_models(detector, tail, [("scores", "scores"), ("boxes", "boxes")])


def router(random):
    """A seeded mixture of experts, each of whose layers sends every token to two of them."""
    layers = "".join(_LAYER.replace("_NEXT", f"_{n + 1}").replace("_N", f"_{n}") for n in range(LAYERS))
    ports = f"(float[{TOKENS},{WIDTH}] x_0) => (float[{TOKENS},{WIDTH}] x_{LAYERS})"
    model = parse(f"g {ports} <int64[1] k = {{2}}, int64[1] last = {{2}}, int64[1] experts = {{0}}> {{{layers}}}")
    shapes = {"router": (WIDTH, EXPERTS), "first": (EXPERTS, WIDTH, WIDTH), "second": (EXPERTS, WIDTH, WIDTH)}
    for number in range(LAYERS):
        for name, shape in shapes.items():
            weight = random.normal(0, WIDTH**-0.5, shape).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(weight, f"{name}_{number}"))
    return model


def write_all(folder, zoo):
    for choice in CHOICES:
        write_case(folder / f"ultraface-{choice}", ultraface(zoo, choice), ([portraits()], []))
        write_case(folder / f"ultraface-{choice}-drawn", ultraface(zoo, choice))
    random = np.random.RandomState(0)
    tokens = random.standard_normal((2, TOKENS, WIDTH)).astype(np.float32)
    write_case(folder / "router", router(random), *(([each], []) for each in tokens))


if __name__ == "__main__":
    write_all(*map(Path, sys.argv[1:]))
