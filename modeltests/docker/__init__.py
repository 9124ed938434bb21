"""The job that runs inside an image."""
