"""Find cases and read their data."""
