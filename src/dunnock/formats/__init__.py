"""Readers and writers for input and output file formats."""
