"""Well-known data sets and word vectors, by name."""
