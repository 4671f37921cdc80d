"""Loading of Hugging Face models. Requires PyTorch."""
