"""Judge the latencies of two runs."""

from modeltests.common.moved import moved_names

__getattr__ = moved_names(__name__)
