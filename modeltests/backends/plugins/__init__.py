"""Providers that ship apart from ONNX Runtime, as libraries which a worker registers."""
