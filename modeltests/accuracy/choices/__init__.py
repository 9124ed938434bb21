"""Check a model that chooses, as a detector or a router does. Its outputs jump when rounding flips a near tie."""
