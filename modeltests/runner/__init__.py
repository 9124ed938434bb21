"""Plan a run and carry it out in worker processes."""
