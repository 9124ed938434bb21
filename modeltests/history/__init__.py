"""Results over time: the database, the comparison of two runs, and the detection of steps."""
