"""Each option, declared once, and what is derived from that."""
