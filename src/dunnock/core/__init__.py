"""Utilities for all other packages: errors, settings, plug-in registries and Numba wrappers."""
