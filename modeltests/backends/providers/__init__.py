"""One module for each provider. A new one needs nothing but its module: see `backends/provider.py`."""
