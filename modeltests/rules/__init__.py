"""Tolerance and skip rules, matched to a case, a target and a GPU."""
