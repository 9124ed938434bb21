"""The check of a model with state, which carries that state through a prompt and the steps after it."""
