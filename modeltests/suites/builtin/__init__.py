"""`builtin`: small generated models that resemble real ones."""
