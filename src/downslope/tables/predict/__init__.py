"""Applying a fitted model to another table."""
