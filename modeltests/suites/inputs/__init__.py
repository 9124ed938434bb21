"""Make inputs where a case has none, or none of the right size."""
