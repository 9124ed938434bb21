"""The runtimes behind one small protocol, and facts about devices."""
