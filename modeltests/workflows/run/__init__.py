"""A run, and the commands around it: list, merge and the self-test."""
