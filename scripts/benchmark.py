#!/usr/bin/env python3
"""ONNX Runtime's benchmark.py, with its flags. See docs/migrating.md."""

from launch import legacy

legacy("benchmark.py")
