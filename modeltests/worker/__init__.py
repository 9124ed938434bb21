"""What runs inside a worker process. It may import numpy, onnx and a runtime, and no other package."""
