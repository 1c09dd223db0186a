"""What is said of a fitted model, as sections of sentences and tables."""
