"""Word and sentence segmentation, tagging and dependency parsing of raw text."""
