"""Distillation: a teacher pseudo-labels raw data for a student."""
