"""Each option, declared once in `settings`, and what is derived from that."""
