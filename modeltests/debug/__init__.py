"""Follow up a failure: explain it, bundle it, bisect it, or propose a rule for it."""
