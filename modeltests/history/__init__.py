"""Results over time: `post`, `history` and `dashboard`."""
