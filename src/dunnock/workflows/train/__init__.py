"""`train`: from data and settings to a model file and its run directory."""
