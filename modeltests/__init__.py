"""Accuracy and performance tests for ONNX Runtime."""

__version__ = "0.1.0"
