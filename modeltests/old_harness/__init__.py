"""What replaces ONNX Runtime's old harness: its command lines, CSV files, rule files and test names."""
