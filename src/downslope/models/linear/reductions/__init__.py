"""Smaller problems with the same minimum. Each proposes a point with its evidence, or gives up."""
