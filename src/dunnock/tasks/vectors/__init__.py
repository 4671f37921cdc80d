"""Word vectors: training, querying and cross-lingual mapping."""
