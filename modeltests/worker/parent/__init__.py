"""Start, reuse and end workers, and share the machine among them."""
