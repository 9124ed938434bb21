"""From a no-go to a model that works, by restoring parts of the candidate from the base.

Start at `workflow.py`. It sets some `samples` aside, on which the `search` makes its `trials`, and judges the result on
the others. `advice.py` is a short search for a no-go that nobody asked to repair.
"""
