"""Single-label and multi-label text classification."""
