"""Save a model together with inputs and the outputs that its original code gives."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

folder = Path("models/normalise")
folder.mkdir(parents=True, exist_ok=True)

# Put your own export here, such as torch.onnx.export.
model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 17]>
    normalise (float[rows,8] x) => (float[rows,8] y) { y = LpNormalization (x) }
""")
onnx.save(model, folder / "model.onnx")


def original(x):
    """Stand in for the code that the model was exported from."""
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


for number, rows in enumerate([1, 16]):
    x = np.random.default_rng(number).normal(size=(rows, 8)).astype(np.float32)
    data_set = folder / f"test_data_set_{number}"
    data_set.mkdir(exist_ok=True)
    np.savez(data_set / "inputs.npz", x=x)  # the keywords are the names in the graph
    np.savez(data_set / "outputs.npz", y=original(x))
