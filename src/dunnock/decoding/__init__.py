"""Decoding of network scores into valid outputs."""
