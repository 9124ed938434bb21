"""`modeltests bundle`: one failing case as a zip for a bug report."""
