"""Quantise MiniLM with single settings of `onnxruntime.quantization`, and check each as `repair` checks a repair.

python -m benchmarks.model_pair.repair_settings FOLDER
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import quantize_dynamic, quantize_static

from benchmarks.model_pair.repair import cosine, examine
from benchmarks.model_pair.repair_models import Calibration, each_sample

MATMULS = {"op_types_to_quantize": ["MatMul"], "per_channel": True}
UNROUNDED = {"extra_options": {"OpTypesToExcludeOutputQuantization": ["MatMul"], "MatMulConstBOnly": True}}
SETTINGS = {
    "static, MatMul only, per channel": (quantize_static, MATMULS),
    "the same, with outputs unrounded": (quantize_static, MATMULS | UNROUNDED),
    "dynamic": (quantize_dynamic, {}),
    "dynamic, MatMul only, per channel": (quantize_dynamic, MATMULS),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1]) / "minilm"
    samples = each_sample(folder / "fresh.npz")[:100]
    expected, latency, _ = examine(folder / "base.onnx", samples)
    base = folder / "opset13.onnx"  # the first with scales per channel
    onnx.save(onnx.version_converter.convert_version(onnx.load(folder / "base.onnx"), 13), base)
    for label, (quantise, options) in SETTINGS.items():
        with tempfile.TemporaryDirectory() as scratch:
            model, start = Path(scratch, "model.onnx"), time.perf_counter()
            data = [Calibration(folder)] if quantise is quantize_static else []
            quantise(base, model, *data, **options)
            took = time.perf_counter() - start
            answers, own, kernels = examine(model, samples)
        figures = f"{kernels} products in int8, {latency / own:.2f} times as fast, made in {took:.0f} s"
        print(f"{label}: {np.mean(list(map(cosine, expected, answers))):.4f}, {figures}", flush=True)
