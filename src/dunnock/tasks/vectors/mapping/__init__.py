"""Cross-lingual mapping of word vectors, after Artetxe, Labaka and Agirre (2018)."""
