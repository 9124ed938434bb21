"""TensorRT, through ONNX Runtime's provider and through its own package."""
