"""A worker process: its start, its loop, and what its tasks share. `parent/` is the other end."""
