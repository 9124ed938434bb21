"""`modeltests run`: plan the pairs, take each through its steps in worker processes, and collect the results."""
