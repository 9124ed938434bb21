"""Compare outputs: numpy in, verdict out."""
