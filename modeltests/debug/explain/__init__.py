"""Find the node at which a target parts from its reference."""
