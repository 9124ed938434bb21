"""Make models that lie between a base and its low-precision candidate. Start with `restorer.Restorer`."""
