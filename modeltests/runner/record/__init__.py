"""`modeltests record`: save a model's current outputs as a new data set."""
