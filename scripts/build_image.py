#!/usr/bin/env python3
"""ONNX Runtime's build_image.py, with its flags. See docs/migrating.md."""

from launch import legacy

legacy("build_image.py")
