"""Make the expected outputs of a case that has none."""
