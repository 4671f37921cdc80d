"""The inference runtime: model files, graphs, batching and threads."""
