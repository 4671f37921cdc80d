"""Language modelling: text scoring, completion, and pretraining for other tasks."""
