"""Compare two sets of outputs: numpy in, verdict out."""
