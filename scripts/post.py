#!/usr/bin/env python3
"""ONNX Runtime's post.py, with its flags. See docs/migrating.md."""

from launch import legacy

legacy("post.py")
