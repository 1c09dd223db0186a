"""Figures, the report and the explorer. Every number that they show comes from the engine."""
