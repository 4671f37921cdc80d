"""Searching parsed text by token sequence and by tree pattern."""
