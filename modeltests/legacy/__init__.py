"""The interface of ONNX Runtime's former harness, as pure translations to and from ours."""
