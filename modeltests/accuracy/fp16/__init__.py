"""What FP16's range does to a model: which nodes cannot bear it, and how the CPU can be made to show it."""
