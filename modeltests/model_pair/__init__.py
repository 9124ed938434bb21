"""What a worker does when two models are qualified."""
