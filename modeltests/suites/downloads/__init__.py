"""Fetch cases into the cache, and unpack them."""
