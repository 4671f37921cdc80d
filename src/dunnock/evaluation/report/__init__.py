"""Render an evaluation as a self-contained HTML page."""
