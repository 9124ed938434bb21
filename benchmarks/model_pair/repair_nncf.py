"""Quantise MiniLM with NNCF's accuracy control, to a mean cosine of 0.99. `repair` runs this where NNCF is installed.

python -m benchmarks.model_pair.repair_nncf FOLDER OUT.onnx
"""

import sys
from pathlib import Path

import nncf
import numpy as np
import onnx
import onnxruntime
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

from benchmarks.model_pair.repair_models import each_sample


def session(model):
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])


def validate(model, items):
    opened, cosines = session(model), []
    for feeds, expected in items:
        actual = opened.run(None, feeds)[0].ravel()
        cosines.append(float(actual @ expected / np.linalg.norm(actual) / np.linalg.norm(expected)))
    return float(np.mean(cosines)), cosines


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    base, calibration = onnx.load(folder / "base.onnx"), each_sample(folder / "calibration.npz")
    reference = session(base)
    judged = [(feeds, reference.run(None, feeds)[0].ravel()) for feeds in each_sample(folder / "samples.npz")]
    base = onnx.version_converter.convert_version(base, 13)  # the first with scales per channel
    base = SymbolicShapeInference.infer_shapes(base, auto_merge=True)  # NNCF asks for the shapes
    quantised = nncf.quantize_with_accuracy_control(
        base,
        nncf.Dataset(calibration),
        nncf.Dataset(judged, lambda item: item[0]),
        validate,
        max_drop=0.01,
        subset_size=len(calibration),
        model_type=nncf.ModelType.TRANSFORMER,
        # With SmoothQuant, the cosine falls as products are reverted, and ends at 0.42 with none left in int8.
        advanced_quantization_parameters=nncf.AdvancedQuantizationParameters(
            smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=-1)
        ),
    )
    onnx.save(quantised, sys.argv[2])
