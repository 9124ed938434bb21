"""Metrics of a candidate model against its original, over many samples, each with a confidence interval."""
