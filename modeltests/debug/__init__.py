"""Follow up a failure: explain it, bundle it, or propose a rule for it."""
