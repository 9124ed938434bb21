"""`modeltests qualify` for two models: whether a candidate is as good as its original."""
