"""Decide whether a new build is worse: `compare`, `run --baseline`, and `qualify` of two builds."""
