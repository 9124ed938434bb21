"""Stream samples from a file, a folder, a caller or a draw, a few at a time."""
