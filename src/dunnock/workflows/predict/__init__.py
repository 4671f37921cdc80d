"""Batch prediction, in one process or on Ray."""
