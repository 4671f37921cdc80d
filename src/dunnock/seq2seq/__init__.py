"""Shared code of the text generation tasks. Only the learner modules import PyTorch."""
