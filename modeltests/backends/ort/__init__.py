"""ONNX Runtime, from 1.17 on."""
