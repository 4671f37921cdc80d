"""Sequence-to-sequence translation, trained on source and target pairs."""
