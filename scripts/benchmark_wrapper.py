#!/usr/bin/env python3
"""ONNX Runtime's benchmark_wrapper.py, with its flags. See docs/migrating.md."""

from launch import legacy

legacy("benchmark_wrapper.py")
