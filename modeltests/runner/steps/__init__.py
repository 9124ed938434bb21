"""The steps of one test. `runner/protocol.py` takes them in order."""
