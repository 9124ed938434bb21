"""The floor of a sweep: one process, no isolation, no journal and no report.

python -m benchmarks.runner.bare_loop PROVIDER SUITE...
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper


def tensors(folder, role):
    paths = sorted(folder.glob(f"{role}_*.pb"), key=lambda path: int(path.stem.partition("_")[2]))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def agree(expected, actual):
    if expected.dtype.kind != "f":
        return np.array_equal(expected, actual)
    return expected.shape == actual.shape and np.allclose(actual, expected, 1e-3, 1e-3, equal_nan=True)


def passes(model, provider):
    session = onnxruntime.InferenceSession(model, providers=[provider])
    for data in model.parent.glob("test_data_set_*"):
        feeds = dict(zip((port.name for port in session.get_inputs()), tensors(data, "input"), strict=False))
        if not all(map(agree, tensors(data, "output"), session.run(None, feeds))):
            return False
    return True


if __name__ == "__main__":
    provider, *suites = sys.argv[1:]
    onnxruntime.set_default_logger_severity(4)
    if provider != "CPUExecutionProvider":
        onnxruntime.preload_dlls()
    passed = 0
    for model in (model for suite in suites for model in Path(suite).glob("*/model.onnx")):
        try:
            passed += passes(model, provider)
        except Exception:
            continue
    print(passed)
