"""Workflows that all tasks share: training, evaluation, prediction and export."""
