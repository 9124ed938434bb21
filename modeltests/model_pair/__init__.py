"""`modeltests qualify` for two models: whether a candidate is as good as its original.

Start at `comparison.py`. It sets up the `models`, has `batch_runner` put the `samples` through both, and keeps the
`totals` of the `metrics`. Then it looks for `blind_spots` and measures the `speed`. A no-go leads to `repair`.
"""
