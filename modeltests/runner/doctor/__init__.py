"""`modeltests doctor`: which targets work here, and their self-test."""
