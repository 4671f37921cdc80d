"""PyTorch layers shared by all tasks."""
