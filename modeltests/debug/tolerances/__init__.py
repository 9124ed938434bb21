"""`modeltests tolerances`: propose, audit and predict."""
