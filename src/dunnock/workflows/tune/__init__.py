"""Hyperparameter and architecture search."""

from dunnock.core.errors import require_modules

require_modules("optuna", "filelock", "torch", extra="train", purpose="Tuning")
