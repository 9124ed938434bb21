"""Jobs that join the runner, the containers and the reports."""
