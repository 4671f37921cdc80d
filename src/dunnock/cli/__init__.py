"""The command line: parse arguments, call the Python API, print."""
