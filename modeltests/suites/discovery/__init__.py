"""Find the cases in folders and in model lists."""
