"""Pages that need no network: a run's report, from components that other pages share."""
