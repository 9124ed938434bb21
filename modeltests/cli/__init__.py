"""The commands, grouped by job. Each parses its arguments, calls a workflow and prints."""
