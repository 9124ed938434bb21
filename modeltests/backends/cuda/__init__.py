"""The CUDA provider, and the NVIDIA GPU that it shares with TensorRT."""
