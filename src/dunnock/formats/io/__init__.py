"""Input files: compression, encodings, line endings and directories."""
