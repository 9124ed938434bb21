"""Check each node on the inputs that the target itself gave it, so that errors do not add up."""
