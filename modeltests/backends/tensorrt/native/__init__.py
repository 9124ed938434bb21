"""TensorRT through its own Python package, with no ONNX Runtime."""
