"""The old harness's command lines, translated, and the names that earlier releases offered."""
