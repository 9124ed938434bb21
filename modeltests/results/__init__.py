"""The shared records, the journal and results.json."""
