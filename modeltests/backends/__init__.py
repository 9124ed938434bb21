"""The providers behind one interface, the runtimes that they open sessions on, and facts about devices."""
