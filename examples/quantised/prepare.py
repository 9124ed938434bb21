"""Quantise the ONNX Model Zoo's MNIST classifier well and badly, and save labelled digits to judge them on.

The digits are scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak.
"""

import logging
import sys

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from scipy.ndimage import zoom
from sklearn.datasets import load_digits

logging.disable(logging.WARNING)  # the quantiser's advice to pre-process, which this small model does not need


class Calibration(CalibrationDataReader):
    def __init__(self, images):
        self.feeds = ({"Input3": image[None]} for image in images)

    def get_next(self):
        return next(self.feeds, None)


# The quantiser needs a newer opset than this model has, and weights that are not listed as inputs.
model = onnx.version_converter.convert_version(onnx.load(sys.argv[1]), 13)
weights = {tensor.name for tensor in model.graph.initializer}
for port in [port for port in model.graph.input if port.name in weights]:
    model.graph.input.remove(port)
model.ir_version = 7
onnx.save(model, "fp32.onnx")

# Each 8x8 digit becomes 20x20 within a margin, as in MNIST, with values from 0 to 255.
digits = load_digits()
images = np.pad(zoom(digits.images, (1, 2.5, 2.5), order=1), [(0, 0), (4, 4), (4, 4)])
images = (images[:, None] * 255 / 16).astype(np.float32)
calibration, held_out = images[:100], images[100:]
np.savez_compressed("digits.npz", Input3=held_out, labels=digits.target[100:])

options = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QInt8, "reduce_range": True}
quantize_static("fp32.onnx", "int8.onnx", Calibration(calibration), **options)
# A common mistake: calibrating on random pixels, which give the later layers other ranges than digits do.
noise = np.random.default_rng(0).uniform(0, 255, calibration.shape).astype(np.float32)
quantize_static("fp32.onnx", "miscalibrated.onnx", Calibration(noise), **options)
