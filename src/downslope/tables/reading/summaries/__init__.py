"""Totals, means and other rows that summarise the rest, and so are never fitted."""
