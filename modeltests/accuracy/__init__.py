"""The first measurement: whether a model's answers are right."""
