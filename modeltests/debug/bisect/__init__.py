"""`modeltests bisect`: the first release or commit at which a case fails, or is slower."""
