"""Accuracy and performance tests for ONNX Runtime."""

import sys

from modeltests.legacy.finder import Finder

__version__ = "0.1.0"

sys.meta_path.insert(0, Finder())
