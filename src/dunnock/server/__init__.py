"""The HTTP inference server and its web page. This package does not import PyTorch."""
