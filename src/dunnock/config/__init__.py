"""Settings classes that several tasks share."""
