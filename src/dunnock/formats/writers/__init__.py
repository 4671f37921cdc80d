"""Output formats for predictions."""
