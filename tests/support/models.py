"""Tiny real models, written in the zoo's layout."""

import json

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

X = np.array([[1, 2, 3, 4]], np.float32)

DOUBLE = "g (float[1,4] x) => (float[1,4] y) { y = Add(x, x) }"
CLASSIFY = "g (float[1,4] x) => (int64[1] label) { label = ArgMax <axis=1, keepdims=0> (x) }"
TWO_OUTPUTS = "g (float[1,4] x) => (float[1,4] y, float[1,4] z) { y = Add(x, x) \n z = Neg(x) }"
ENDLESS = """g (float[1,4] x) => (float[1,4] y) {
    yes = Constant <value = bool {1}> ()
    y = Loop <body = b (int64 i, bool go, float[1,4] v) => (bool again, float[1,4] w) {
        again = Identity(go)
        w = Neg(v)
    }> ("", yes, x)
}"""


def parse(text, opset=17):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "ai.onnx.ml": 3]> {text}')


def write_files(folder, role, values):
    """A value is an array, a (name, array) pair or a protobuf message."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, value in enumerate(values):
        if isinstance(value, tuple):
            value = numpy_helper.from_array(value[1], value[0])
        elif isinstance(value, np.ndarray):
            value = numpy_helper.from_array(value)
        (folder / f"{role}_{index}.pb").write_bytes(value.SerializeToString())


def write_case(folder, model=DOUBLE, *data_sets, name="model.onnx"):
    """Each data set is a pair of lists: inputs and outputs."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(parse(model) if isinstance(model, str) else model, folder / name)
    for number, (inputs, outputs) in enumerate(data_sets):
        write_files(folder / f"test_data_set_{number}", "input", inputs)
        write_files(folder / f"test_data_set_{number}", "output", outputs)
    return folder


def good(folder, **options):
    return write_case(folder, DOUBLE, ([X], [2 * X]), **options)


def off_by(folder, share):
    return write_case(folder, DOUBLE, ([X], [2 * X * np.float32(1 + share)]))


def endless(folder):
    return write_case(folder, ENDLESS, ([X], [X]))


def with_external_weights(folder, weight=3.0):
    model = parse("g (float[1,4] x) => (float[1,4] y) { y = Mul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.full((1, 4), weight, np.float32), "w"))
    write_case(folder, model, ([X], [3 * X]))
    (folder / "weights.bin").unlink(missing_ok=True)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    return folder


def write_rules(path, *rules):
    path.write_text(json.dumps({"format": 1, "rules": [{"reason": "a test", **rule} for rule in rules]}))
    return path
