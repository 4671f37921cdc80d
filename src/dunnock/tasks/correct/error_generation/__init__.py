"""Synthetic error generation: injects realistic errors into clean text."""
