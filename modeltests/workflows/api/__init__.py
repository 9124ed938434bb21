"""The parts of the Python API: the process that it runs in, and the case that it makes of arrays."""
