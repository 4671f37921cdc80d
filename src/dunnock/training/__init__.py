"""The shared training loop, and the export of PyTorch networks to int8."""
