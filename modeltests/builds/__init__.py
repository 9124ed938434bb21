"""The builds of ONNX Runtime that workers can be started on."""
