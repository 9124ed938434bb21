"""Decide on a new build: qualify and bisect."""
