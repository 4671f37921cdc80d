"""Grammar and spelling correction, with each edit reported as a span replacement."""
