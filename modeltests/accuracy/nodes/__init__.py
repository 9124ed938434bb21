"""Look inside a model, node by node.

`walk.py` gets a model's inner tensors, and `tensors.py` matches them with another model's. `--deep`, `explain` and
the qualification of two models all use those. `checker.py` holds each node to its own rounding.
"""
