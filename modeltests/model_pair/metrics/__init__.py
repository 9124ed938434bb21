"""Metrics of a candidate model against its original, over many samples, each with a confidence interval.

To add one, name it in `requirements.METRICS`, and compute it in the group that reads the same kind of output:
`numbers.py`, `classes.py` or `detections.py`.
"""
