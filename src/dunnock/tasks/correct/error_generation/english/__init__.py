"""English error rules. Each applies only where the context determines the correction."""
