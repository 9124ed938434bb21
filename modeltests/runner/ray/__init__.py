"""Executors on the nodes of a Ray cluster. Only `--ray` imports this."""
