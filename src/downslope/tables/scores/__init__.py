"""How good predictions are, and how a class is chosen from probabilities."""
