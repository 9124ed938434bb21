"""Build images and run containers."""
