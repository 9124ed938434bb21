"""The second measurement: how fast a session runs, alone or under load. It all happens in a worker."""
